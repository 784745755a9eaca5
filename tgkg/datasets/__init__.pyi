from .synthetic import generate as generate
