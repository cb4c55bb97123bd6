import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from geomtasks.errors import InputError
from geomtasks.io.pair_list import read_pairs

NAMES = ["a.jpg", "day 1/b, c.jpg", "#3.jpg", "café.jpg", 'say "hi".jpg', "x;y.png", "it's.jpg"]
PAIRS = [("a.jpg", "day 1/b, c.jpg"), ("#3.jpg", "café.jpg")]


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg day 1/b, c.jpg\n#3.jpg café.jpg",
        '\ufeffimage0,image1\r\na.jpg,"day 1/b, c.jpg"\r\n#3.jpg,café.jpg\r\n,\r\n',
        "My pairs\n\nleft;right;score\na.jpg;day 1/b, c.jpg;0,9\n#3.jpg;café.jpg;0,8\n",
        "# a.jpg café.jpg\n  a.jpg\tday 1/b, c.jpg  # the door\n\n#3.jpg ,  café.jpg\n# end",
        "./a.jpg day 1\\b, c.jpg\n'#3.jpg' 'cafe\u0301.jpg'\n",
        "a.jpg a.jpg\na.jpg day 1/b, c.jpg\nday 1/b, c.jpg a.jpg\n#3.jpg café.jpg\n",
    ],
)
def test_files_as_people_write_them(text):
    assert read_pairs(text.encode(), NAMES, "pairs.txt") == PAIRS


@given(st.permutations(NAMES), st.sampled_from(",;\t "), st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_any_csv_dialect(names, delimiter, quoting):
    pairs, text = list(zip(names[:3], names[3:6], strict=True)), io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(pairs)
    assert read_pairs(text.getvalue().encode(), NAMES, "pairs.csv") == pairs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg café.jpg\na.jpg z.jpg", "line 2: there is no image named 'z.jpg'"),
        ("z.jpg a.jpg\na.jpg café.jpg", "line 1: there is no image named 'z.jpg'"),
        ("a.jpg photos/Café.JPG", "line 1: .*did you mean 'café.jpg'"),
        ("a café\na.jpg café.jpg", "line 1: there is no image named"),
        ("\na.jpg", "line 2: there is only one image"),
        ("a.jpg café.jpg #3.jpg", "line 1: there are more than two"),
        ("0,a.jpg,café.jpg", "line 1: the line must start with"),
        ("# nothing\n", "lists no pairs"),
    ],
)
def test_a_wrong_file_names_its_line(text, message):
    with pytest.raises(InputError, match=f"pairs.txt.*{message}"):
        read_pairs(text.encode(), NAMES, "pairs.txt")


def test_a_line_with_two_readings_is_refused():
    with pytest.raises(InputError, match="two different pairs"):
        read_pairs(b"a.jpg b.jpg c.jpg", ["a.jpg", "a.jpg b.jpg", "b.jpg c.jpg", "c.jpg"], "pairs.txt")
