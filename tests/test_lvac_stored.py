"""LVAC payloads of the first release, which must give the same field for ever."""

import base64
import hashlib

import numpy as np
import pytest

from puncta.attributes.lvac.chunks import decode_fields
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.workers import Workers

PAYLOADS = {
    ("blend, sent", "81acca21c14786fb"): """
        IgAAAIAtHdA/AAAAYK7/5z8AAAAAAADwP/5BFkJfQp0tvWzaK95hAj/wAQMCACxODgoBBAWyW8eDB90lL7Z+xw8V
        hjWU47xxq6cR8RDRynm/wKEUY+PIZZOdMA==
    """,
    ("blend on voxels", "36912bf2f17249de"): """
        IgAAAIAtHdA/AAAAYK7/5z8AAAAAAADwP/5BFkJfQp0tvWzaK95hAj/wAAAqiAEaEgQHCJS9fzoaOfXn4ogS/ALe
        wlFtghyI/Zva8LHM2br+mA9yLPDf
    """,
    ("pa, sent", "d87f9b93b8c0019f"): """
        IQAAAIAtHdA/AAAAYK7/5z8AAAAAAADwP/5B/kH+QZ0tvWzaK95hAj/wGAdsFAi/QFElv8hQDL9ELTi/fY0vP826
        4b3P4uS+buarvs1AVD/KoxNAYK66PzerG0ADQlIQrs2UirmTrTKumvLcHd8zEFUqtrBdKa7QJdEqqlXH0ziqdfQS
        Vp2CLfTVeSsdhJLIlQt0K5EplXVM1iNY3WwrQBHVUug4yCIxMI+OlXylcwEQSAE8Dv4I7RLlQb/YBGQtuSVtvDsN
        H/TzM3INvRNiArVVmpo3BRARlKVUIzsFCVR6qqsaOwgCtN0TKwiKUKo7AAMCkiC3OwIEgFw7BAIEd4CIOwQEcalA
        rDsHECkRK3SswvY7AwK1QKQ6BAIlStJOOwYB2NVHY8DfOwYCtVuV1CSUOwICkvE6AAUDpGSlJww8AQrOOgMSAyAz
        OwAAAAIG0H86BAFIa0CjOwUG0REkgCE7AxgTIKo7BAdkSkCSOwAEBhFTSV86CUwZWujVNK3EKDc7
    """,
    ("mlp64, unnormalised", "c109485700dee299"): """
        IQAAAIAtHdA/AAAAYK7/5z8AAAAAAADwP/5B/kH+QZ0tvWzaK95hAj/wIwFsFAi/QFElv8hQDL9ELTi/fY0vP826
        4b3P4uS+buarvs1AVD/KoxNAYK66PzerG0AW1qxaDbsUFFU5P/8LOQlcMEJwzBoJV+0sEv9IxIZTmEa/nASeQLM8
        HZiIgAAtEB/9hSczklnpzcIC2vNtskgoKgcCtU9WlNYOxy0EC6DqoNMsBgbVYdVVoKMtBQKRqqqsbC0DB72uBi4A
        BBJIoklxLQUB8nZEZZwtCQPGs5XC4ECCEPMtBAQIiIkdLQAGBtGqqqw4mS0LBtVpzKQYXIQJpVULLgcL7EoH1muA
        ci0ABwKSP1YuvoCHLQ/TQemdO4WsxAeJrLcio0IALgQErqzE2i0BCnYsAAsB5LCr1yIyL6G9HAQuBQKSNJKAmSwF
        AzpK2kg1LQUG0DEIQDMtAxkFknUtAgeyly0CEii4LAACBtDxKw==
    """,
    ("linear", "240af55ab09fab87"): """
        IQAAAIAtHdA/AAAAYK7/5z8AAAAAAADwP/5B/kH+QZ0tvWzaK95hAj/wDAVsFAi/QFElv8hQDL9ELTi/fY0vP826
        4b3P4uS+buarvs1AVD/KoxNAYK66PzerG0Az1VLoeshiUzQL2iuJPxg8wFQTdiIiRZ4MKYnB4CWlKpVJKSVtIyQp
        82jMTekhVgrSptFgpDsS/gjpEtyLf7AIyE7JK2BmUupwkDsMH07JaT3dIMzGj2qAXDs=
    """,
}
COLOUR = np.dtype([(name, "f4") for name in ("red", "green", "blue")])


def surface():
    x, y = np.mgrid[:20, :20].reshape(2, -1)
    return [x, y, (x * x + 3 * y) // 40]


def digest_of(payload):
    """Of the colours at the points, between them and away from them."""
    records, elsewhere = np.zeros(400, COLOUR), np.zeros(343, COLOUR)
    chunk, models = (
        Chunk(Coder.LVAC, (0, 1, 2), (), payload),
        Models.for_effort("default", lossy=True),
    )
    with Workers(2) as workers:
        (field,) = decode_fields([chunk], records, surface(), models, workers)
        field.fill(elsewhere, np.argwhere(np.ones((7, 7, 7))) * 3.875 - 2.25, workers)
    return hashlib.sha256(records.tobytes() + elsewhere.tobytes()).hexdigest()[:16]


@pytest.mark.parametrize(("name", "digest"), PAYLOADS)
def test_a_stored_payload_gives_the_same_field(name, digest):
    assert digest_of(base64.b64decode(PAYLOADS[name, digest])) == digest
