"""Where each registered model is defined. This imports none of them, so the command line can list them."""

MODELS = {
    "trace": "tgkg.models.trace.model:Trace",
    "rpc": "tgkg.models.evolving.rpc:RPC",
    "regcn": "tgkg.models.evolving.regcn:REGCN",
    "dage": "tgkg.models.dage.model:DAGE",
    "recurrence": "tgkg.models.recurrence:Recurrence",
    "terdy": "tgkg.models.embedding.terdy:TeRDy",
    "ttemp": "tgkg.models.embedding.ttemp:TTemp",
    "tcompounde": "tgkg.models.embedding.tcompounde:TCompoundE",
    "tcomplex": "tgkg.models.embedding.tcomplex:TComplEx",
    "tntcomplex": "tgkg.models.embedding.tntcomplex:TNTComplEx",
    "splime": "tgkg.models.splime.model:SpliMe",
}
"""Each path names the module that defines the class. Its presets are the TOML file of that module's stem."""

DEFAULT_MODEL = "trace"
