import pytest

from parl.corpus.documents import read_documents
from parl.corpus.formats.html import read_html
from parl.corpus.passages import passages_of


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<p>2<sup>10</sup> bytes of H<sub>2</sub>O", ["2¹⁰ bytes of H₂O"]),
        ("<p>Staff: 870<sup><a href='#n'>4</a></sup>", ["Staff: 870 [4]"]),
        ("<p>Staff: 870<a href='#n'><sup>[4]</sup></a>", ["Staff: 870 [4]"]),
        ("<style>sup{vertical-align:baseline;top:-.5em}</style>10<sup>6</sup>", ["10⁶"]),
        ("10<span style='position:relative;top:-4pt'>6</span>", ["10⁶"]),
        ("Lot <span style='vertical-align:top'>6</span>", ["Lot 6"]),
        ("<span style='position:absolute;left:-9999px'>9</span>5", ["5"]),
        ("<body style='display:none'><p>Fee: 5</body></html><p>Tax: 1", ["Fee: 5", "Tax: 1"]),
        ("<div style='font-size:0'><p style='font:9pt serif'>Fee: 5", ["Fee: 5"]),
        ("<dl><dt>Phone<dd> <dt>Fax<dd>12</dl>", ["Phone", "Fax: 12"]),
        ("<div role=grid><table><tr><td>Fee<td>5</table></div>", ["Fee: 5"]),
        ("<table><p>Net</p><tr><td>Fee<td>5</table>", ["Net", "Fee: 5"]),
        ("<table><tr><td>Fee<td>:<td>5<tr><td>Tax<td>:<td>1</table>", ["Fee: 5", "Tax: 1"]),
        (
            "<table><tr><th>Firm<td>Acme<th>Town<td>Graz<tr><th>Fax<td><th>Land<td>AT</table>",
            ["Firm: Acme", "Town: Graz", "Fax", "Land: AT"],
        ),
        (
            "<div role=table><div role=row><span role=columnheader>Firm</span>"
            "<span role=columnheader>Days</span></div><div role=row><span role=cell>Acme</span>"
            "<span role=cell>14</span></div></div>",
            ["Acme, Days: 14"],
        ),
        (
            "<table><tr><td>Item<td colspan=2>2023<td colspan=2>2022"
            "<tr><td>Gain<td>$<td>900<td>(5<td>)</table>",
            ["Item: Gain; 2023: $900; 2022: (5)"],
        ),
        ("<p>Price: <del>90</del><ins>70</ins>", ["Price: 70"]),
        (
            "<style>.was{text-decoration:line-through}</style>Now<b class=was>9<i>0</i></b>70",
            ["Now 70"],
        ),
        (
            "<style>p .a{display:none} #b{display:inline}</style><p>1<i class=a>9</i>"
            "<i class=a id=b>2</i>",
            ["12"],
        ),
        (
            "<style>@media print{p{display:none}} i{opacity:0!important}</style><p>1"
            "<i style='opacity:1'>9</i>",
            ["1"],
        ),
        ("<p style='visibility:hidden'>9<b style='visibility:visible'>1</b>", ["1"]),
        ("<p>4<span style='font-size:0'>000</span><span hidden>0</span>", ["4"]),
        ("<p><span>1</span><span>2</span>", ["12"]),
        ("<p style='display:flex'><span>Mass</span><span>2</span>", ["Mass 2"]),
        (
            "<link rel=stylesheet href=a.css><p><span class=k>Mass</span><span class=v>2</span>",
            ["Mass 2"],
        ),
        (
            "<p>By: <select><option>air<option selected>sea</select><p>Rush:"
            "<input type=checkbox checked>",
            ["By: sea", "Rush: ☒"],
        ),
        (
            "<p>Firm: <input value=Acme><input type=hidden value=x><input type=password value=y>",
            ["Firm: Acme"],
        ),
        (
            "<p>x = <math><mn>1</mn><mfrac><mn>1</mn><msup><mi>n</mi><mn>2</mn></msup>"
            "</mfrac></math>",
            ["x = 1 1/n²"],
        ),
        ("<p><img alt=Logo>Acme<p>In stock: <img alt=Yes>", ["Acme", "In stock: Yes"]),
        (
            "<ol start=4><li>Pay<li>Ship</ol><ol type=a><li>Sign</ol>",
            ["4. Pay", "5. Ship", "a. Sign"],
        ),
        ("<ol type=a start=28><li>Pay</ol><ol type=I start=14><li>Go</ol>", ["ab. Pay", "XIV. Go"]),
        ("<ul><li>Ports<ul><li>Graz<li>Linz</ul></ul>", ["Ports: Graz; Linz"]),
        (
            "<table><tr><th>Plan<th hidden>Cost<th>SSO<th>Seats<tfoot><tr><td>All<td>-<td>3<tbody>"
            "<tr><td><img alt=flag>Pro<td hidden>9<td><svg><title>Yes</title></svg><td><ul>"
            "<li>1<li>2</ul>"
            "<tr style='display:none'><td>Old<td>1<td>2</table>",
            ["Plan: Pro; SSO: Yes; Seats: 1; 2", "Plan: All; SSO: -; Seats: 3"],
        ),
        (
            "<table><tr><th>Firm<th>Town<th>Fees<tr><td>Acme<td>Graz<td>"
            "<table><tr><td>air<td>9<tr><td>sea<td>4</table></table>",
            ["Firm: Acme; Town: Graz; Fees: air 9; sea 4"],
        ),
    ],
)
def test_a_page_is_read_as_a_browser_shows_it(tmp_path, page, expected):
    (tmp_path / "a.html").write_text(page)
    assert [own.text for own in passages_of(read_html(tmp_path / "a.html").text, 400)] == expected


def test_a_page_that_never_closes_its_tags_is_read_to_its_end_or_named(tmp_path, caplog):
    (tmp_path / "deep.html").write_text("<div>a" * 1000 + "<p>Town: Graz")
    (tmp_path / "deeper.html").write_text("<div>a" * 3000 + "<p>Town: Graz")
    deep, deeper = read_documents(tmp_path)
    assert deep.text.endswith("Town: Graz")
    assert "deep.html" not in caplog.text
    assert deeper.text.endswith("Town: Graz") or "deeper.html: from line 1" in caplog.text
