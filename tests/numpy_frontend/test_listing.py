import re

from support.numpy import listing
from support.numpy.calls import exists


def test_the_list_of_functions_is_current():
    """Releases of NumPy differ a little in which functions they have."""
    rows = listing.ROWS.search(listing.PAGE.read_text(encoding="utf-8"))[0]
    listed = set(re.findall(r"`((?:np)?\.[\w.]+)`", rows))
    supported = {name for names in listing.families().values() for name in names}
    assert set(filter(exists, listed)) == supported - ({"np.trapz"} - listed)
