import io
import zipfile

from parl.files.office import Part
from parl.files.sheet_layout import layouts


def book_with(cells, target="sheet.xml"):
    archive = zipfile.ZipFile(io.BytesIO(), "w")
    archive.writestr("book.xml", '<book><sheets><sheet name="Firms" id="1"/></sheets></book>')
    archive.writestr("_rels/book.xml.rels", f'<all><one Id="1" Target="{target}"/></all>')
    archive.writestr("sheet.xml", f"<sheet><row>{cells}</row></sheet>")
    return Part(archive, "book.xml")


def test_a_part_is_found_whatever_the_letter_case_of_its_name():
    assert list(dict(layouts(book_with("", target="Sheet.XML")))) == ["Firms"]


def test_a_cell_without_an_address_follows_the_one_before():
    ((_, layout),) = layouts(book_with('<c r="C1"><v>1</v></c><c><f>C1*2</f></c>'))
    assert (layout.formulas, layout.uncalculated) == ({(0, 3): "=C1*2"}, {(0, 3)})
