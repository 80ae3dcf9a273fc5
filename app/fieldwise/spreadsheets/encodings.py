"""A file's bytes as text."""

import chardet

from fieldwise.errors import Invalid, quoted

# Unicode and the Windows code pages, less 1250, 1257 and 1258: a short file cannot tell those from Western text.
DETECTED = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "gb18030", "cp949", "big5hkscs", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
)


def decode(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """Return the text, and the encoding that it was read in."""
    if encoding is None:
        detected = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=DETECTED, compat_names=False)
        encoding = detected["encoding"] or "utf-8"
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except LookupError:
        raise Invalid(f"there is no {quoted(encoding)}; use a name such as utf-8 or cp1250", "encoding") from None
    except ValueError:
        raise Invalid(
            f"{name}: it is not {encoding} text; save it as CSV UTF-8 or xlsx, or name its encoding"
        ) from None


def remarks(encoding: str | None) -> list[str]:
    """Write a note on the encoding, if it needs one. Only a code page can have been mistaken for another."""
    if not encoding or encoding.startswith(("ascii", "utf")):
        return []
    return [f"The file was read as {encoding}. If its letters look wrong, name its encoding."]
