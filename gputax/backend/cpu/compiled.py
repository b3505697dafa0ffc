from gputax.backend.cpu.plain import PlainBackend


class CompiledBackend(PlainBackend):
    pass
