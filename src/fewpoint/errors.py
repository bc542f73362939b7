"""The errors that bad input raises."""


class FewpointError(ValueError):
    """Something that the user can mend. The message says what, in one line."""


class CloudError(FewpointError):
    """One file or array cannot be used."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"
