"""XML in which each record is a <row> element with its fields as attributes, read as a stream."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.table import Loader, Reading, Row, TextTable
from crowdtrace.tabular.unpack import LONGEST_LINE_CHARACTERS

DEEPEST_NESTING = 10


class _Rows(ContentHandler):
    def __init__(self, file: Path, attributes: Sequence[str]) -> None:
        super().__init__()
        self.parser = DefusedExpatParser(forbid_dtd=True)
        self.parser.setContentHandler(self)
        self.rows: list[Row] = []
        self._file, self._attributes = file, attributes
        self._depth = 0

    def startElement(self, name: str, attrs: AttributesImpl) -> None:  # noqa: N802
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise self.refusal(f"elements are nested more than {DEEPEST_NESTING} deep")
        if name == "row":
            cells = [attrs.get(attribute) for attribute in self._attributes]
            self.rows.append((self.parser.getLineNumber() or 1, cells, None, None))

    def endElement(self, name: str) -> None:  # noqa: N802
        self._depth -= 1

    def refusal(self, cause: str) -> InputError:
        return InputError(
            f"{self._file}, line {self.parser.getLineNumber()}: {cause}. Unpack the file from the dump again."
        )


def read_xml_rows(reading: Reading, plain: Path, attributes: Sequence[str]) -> TextTable:
    with Loader(reading, attributes) as loader:
        loader.add_rows(_rows(reading.file, plain, attributes))
    return loader.table()


def _rows(file: Path, plain: Path, attributes: Sequence[str]) -> Iterator[Row]:
    handler = _Rows(file, attributes)
    bytes_without_row = 0
    try:
        handler.parser.feed(b"")
        with plain.open("rb") as stream:
            while block := stream.read(2**21):
                handler.parser.feed(block)
                bytes_without_row = 0 if handler.rows else bytes_without_row + len(block)
                if bytes_without_row > LONGEST_LINE_CHARACTERS:
                    raise handler.refusal(f"no <row> ends within {LONGEST_LINE_CHARACTERS:,} bytes")
                yield from handler.rows
                handler.rows.clear()
        handler.parser.close()
    except SAXParseException as error:
        raise InputError(
            f"{file}, line {error.getLineNumber()}: the XML is damaged or cut short "
            f"({error.getMessage()}). Unpack the file from the dump again."
        ) from error
    except DefusedXmlException as error:
        raise handler.refusal("a DOCTYPE or entity declaration is not allowed") from error
    except (LookupError, ValueError) as error:
        raise handler.refusal(f"the declared encoding cannot be read ({error})") from error
    yield from handler.rows
