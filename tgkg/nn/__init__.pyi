from .age_encoder import AgeEncoder as AgeEncoder
from .decay_attention_conv import DecayAttentionConv as DecayAttentionConv
