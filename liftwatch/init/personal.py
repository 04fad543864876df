"""Which columns look like personal data, by what they hold or else by their names."""

import re

from liftwatch.init import names
from liftwatch.init.columns import is_time, share
from liftwatch.init.names import says, says_only
from liftwatch.storage.inspection.profiling import Column

_TRIED = 5000
_EMAIL = r"(?i)[\w.+-]+(@|%40)[\w-]+(\.[\w-]+)*\.[a-z]{2,}"
_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_IPV6 = r"[0-9a-f:]*::[0-9a-f:.]*|([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}"
_IP = rf"(?i)^(({_OCTET}\.){{3}}({_OCTET}|x)|{_IPV6})$"
_PHONE = r"^(\+\d[\d ().-]{7,18}|\(?\d{2,5}\)?[ .-]\d{3,4}[ .-]\d{3,4}|0\d{2,4}[ /]\d{5,8})$"
_CARD = r"\b[2-6]\d{3}(?:[ -]?\d){9,15}\b"


def is_personal(column: Column) -> bool:
    if column.kind in ("flag", "blank"):
        return False
    # `phone` may be a make and `mail` a channel; people's own values are many.
    is_varied = column.distinct > min(30, column.filled / 2)
    is_named = says(column.name, names.PERSONAL) or says_only(column.name, names.PERSONAL_ALONE)
    is_about_them = says(column.name, "birth* dob") or not is_time(column)
    if is_named and is_varied and is_about_them:
        return True
    values = column.values.drop_nulls().unique(maintain_order=True).head(_TRIED)
    if column.kind == "time" or values.str.contains(_EMAIL).any():
        return column.kind != "time"
    is_address = share(values.str.contains(_IP)) > 0.5 and not says(column.name, "version build")
    # One number in ten passes a card's check by chance.
    cards = [_is_card(number) for number in values.str.extract(_CARD, 0).drop_nulls()]
    has_cards = sum(cards) > 0.8 * len(cards) and (len(cards) > 2 or len(cards) == len(values))
    return is_address or has_cards or share(values.str.contains(_PHONE)) > 0.5


def _is_card(number: str) -> bool:
    """By Luhn's check digit."""
    digits = [int(digit) for digit in reversed(re.sub(r"\D", "", number))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
