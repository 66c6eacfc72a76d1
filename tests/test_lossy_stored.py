"""Lossy payloads of the first release, which must decode to the same colours for ever."""

import base64
import hashlib

import numpy as np
import pytest

from puncta.attributes.lossy import decode_chunks
from puncta.nn.models import Models
from puncta.stream.chunk import Chunk, Coder
from puncta.workers import Workers

PAYLOADS = {
    ("fast", Coder.RAHT, "4a98f7ffedaae3a3"): """
        AldB10HXQfYHTAYBAQEI/gmcujrl6U5aF7HZ6RLn+tXvo8X85sXG3oRheLYIlhSkXesji2X718qv/TwDIAX0/I5r
        UtMbYGw9u3ZUi+yoJyr95nkCmoEdyNwcUeGbvnXuLTKOu7lDSyeuAES8lS26SJyPe7ALfCvgdYDJIxj+HyQ/XmOo
        no7lDyXwekjyJvxhtcqUkv72bzkwCDkYclPD0mhk8c9vBQC/2MCNOrK9KXmDzuyy6z9H0b2YMK2wvyE9YjiXQ7jB
        +6j42cTUkdNZSyjG1B3zY5uNEmLGfvypqhYDlSivVpp5MSIW4x2ysQeoa9GA0XA67GHiidBfbVuCX9f3G9wXNwQ4
        9N5lfMUKxWqdMhLfRzqF1i+pyCI/rwRs1d5zemUfhyFLc1ig1XfRPtDf+xynOQIlirsayNrtl6IejmbB0j3BkCJ0
        GG1aD9fvfq0s8lJI058VwL55COiuDvWZS2qBUjZfoaK830dpTWQ16y1HZqu5tSybZgQ3Gus31pQUGMWbVHyyaCvg
        vLYXZQB4nTStAxl09EGlT3gDcdNCzPLsz/OjIRN/jMLleG5qVlbeu5/eJz3O5/hgs34URPxg1TFcbOLJFqdy4FiK
        8XJ8o7hy+wH9jE86I4skiNo/VCS3yl5pFfCWMG6B8ScYus/leH8D7eutaDoNkAAcJMA=
    """,
    ("default", Coder.RAHT, "88293df965002972"): """
        AldB10HXQfYHTAYBAQEqoTWyJ0qjydSqWhfDFBCWvn97J2oadbtArosaD0e+xc4AP5IP4TymWkCed21vFYhUw6vN
        p9mBhvZ4DWzEiq2eKNieYw35x8PC053pumqJ8sb82zZ7ieaYl2vHiHrFAuIs5KYzns0mJec0zl28ierh3C2fhYQs
        BEOIT5mwy3oDvI0NerBt5Ue+bZNId7/dktSBRpV0JbyiG/4ODV8mzH2RMVm0CT4HKnaG7AYzRQxAW8Rgc2E8WA/t
        v760vDb9XMH5Q+H71zAZOcrqXYL86IRYx/RCNVCIDyPOlFq7Lbk8ULJ9PyFZzD/obbHKqVfFFC9wff/I/C3Gpsc3
        NNknnIeTUYQbttxuOyi/Quai7fTlRKbgY8PsdKd0qbuO4cYynrXoLfn4brQgLh6gOcXyQzSJwlqXjGWPuW4bjrYF
        1ygW2pR8LsU3kyQ35l+lDplZp35dB1raG0o/I5oOCHO7GfMc3lFW8o3UJvF5//PeH/mLeVAmHGJG4INvqAHBPAR+
        oIZqINni3N5tfWNEvUWy5XLyQhQm4pufylrZyAztAQ+HocJr1Y+javYDvmmmWKFCzyQ46yG49ktaStw89A6JHEpX
        r0WcEmYUIA==
    """,
    ("best", Coder.RAHT, "bdb10a4e2e9bb1ad"): """
        AldB10HXQfYHTAYBAQFHA0EKKGRS2q0NLYbIcam4RU5mePwrvuJjUXV44JUakbiNdnoFOMBkVYBjcSfcFBywMqZD
        Z3qqkf9PpfHBcrkwUI/ThgYON9h1gNtkz63vAYm678NuTDzNAb1S/L03oMxOHQprR34g6Ih3IdukV0S4yP1tQPPQ
        zwEf17XyYJFr0KQRHkTUitdg8cR+qH3tBaAd8VYbgjTHP7Nigp+GbLlvBzLOPtjJJgfvX/wU7NgbtuyO0TyWkB1F
        z/aCFFxyemzFfxu+vcbj+kDp5xi5IKUtgVhnhvDyJbbr3aUVXJC9YgvLwF5F8mWC5LANX29OkHscXRtgfVMac8HN
        S98+Gs4ZAWCjxMYUmvtvCPHpmsLr6dTQ0gkRO1xztYVFLLsPG9NULBSVpUwZkg0lOoL41nVVZAXFQZrL2hCJ2cOJ
        c09TBKL7bIE9mhR9xp5fnQnskeGV3x2HLaRUw2cA5W7AIoOBCchYIOYgZgoGIAjlDE0WUhY/VFTn5XY5yCOl6Fnw
        KMIbbNoJMaT3d/pDWMSdHAFiBEhWmnJcBJf6N0hPQ/Iy8HKyW10FSouiwA==
    """,
    ("fast", Coder.RAHT_RLGR, "7529959b24f4f674"): """
        AiBCIEIgQqQC/////wAAAAAAAACqBAAgAiAGBAECBBBRIMkCjhAgaiYJOqsV9xRqh0gZ1f4jRbrqydrZHkVZPKpJ
        m3Jow6CU+pPpjIVVVLaklC1alK10EqqqLV1VtkQC5GpQJYRKU5GdWlkybqSWBNNgEsUSrPFkkJSlKCrSlVVWxvyp
        JJJJCVWdXWOZJZJZDSGKSqu3E6wksC5001VVoPTWlNSdHrNhqRkMXRqI7Cw6SMkOkoXUDBZaEHoSlB7MqqrpgBug
        0kUlyCBdZa3pLSUlSmIWtaVLqqqxPaPWEkkOlkhIlJVTZDHlcqLUAEHSNDkkvm0jkI6kJ6EEhkJ2YlpUXiMvHZGd
        Fp0qNmxcE8cSOQn5SVmxKRCkhMTpE2LkSIidNJCZMdOi4qRPgN4B/SZpRfOIQIIlfGe9iBHLhJC6ImvsbNlUEkpp
        el5EWsCsSrV4FKUZZrqFoqJWpJMIlrRdkwWKpW0RaiIkkfZwVWzoq6EraCVIgSjaiQYu9LSlFKWkia3pY7k3esq3
        AsSRSTVqpaTtZjRNlRUpOlaXQsYsF33pJDdVVNMqqZVDFK2LUKVNV8iifdXeXWXWVWs1pJ8RRIpnyNra7aSiRFob
        qkCgtqKOpflqdCKqF6IKGhdsVqqmum0kIhGjdLXVUNKtodIDUUUdC/Uq2yVEUoWLqLZdFEi61ImmddUZRatQowFf
        qC3yAUquHeIQI8yuTq0nM6HtVVEVqrcdkkMucRhKdO2QtCOEpFKKKtNRSFXpRNSURSMDow7osSNFD1plqtVaqSlF
        MRCrZac0qawJd2pqisqUrdOgaWtCA2kpYFSBEhSXYQLrLW9JaSkqaQWYghIyratwBOSENIvbI0DpB4QIUHWFlFyK
        51FxZyjWlhOcI0H1FWkkCiDDkNLQghzIJSc4spDw
    """,
}


@pytest.mark.parametrize(("effort", "coder", "digest"), PAYLOADS)
def test_a_stored_payload_decodes_as_it_did(effort, coder, digest):
    x, y = np.mgrid[:40, :40].reshape(2, -1)
    records = np.zeros(len(x), [(name, "u1") for name in ("red", "green", "blue")])
    chunk = Chunk(coder, (0, 1, 2), (), base64.b64decode(PAYLOADS[effort, coder, digest]))
    models = Models.for_effort(effort, lossy=True)
    with Workers(1) as workers:
        decode_chunks([chunk], records, [x, y, (x * x + 3 * y) // 60], models, workers)
    assert np.abs(records["blue"] - (60 + 100 * (x > y))).mean() < 20
    assert hashlib.sha256(records.tobytes()).hexdigest()[:16] == digest
