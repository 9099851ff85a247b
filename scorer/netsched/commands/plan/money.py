"""What traffic between zones costs."""

from dataclasses import dataclass

from netsched.words import figure

SECONDS_A_MONTH = 730 * 3600


def gigabytes_a_month(bytes_per_second: float | None) -> float | None:
    return None if bytes_per_second is None else bytes_per_second * SECONDS_A_MONTH / 1e9


@dataclass(frozen=True)
class Price:
    per_gigabyte: float
    currency: str

    def __call__(self, gigabytes: float | None) -> str:
        if gigabytes is None:
            return "–"
        amount = gigabytes * self.per_gigabyte
        return f"{'-' * (amount < 0)}{self.currency}{abs(amount):,.{2 if 0 < abs(amount) < 10 else 0}f}"


def cost_a_month(bytes_per_second: float | None, price: Price | None) -> float | None:
    gigabytes = gigabytes_a_month(bytes_per_second)
    return gigabytes * price.per_gigabyte if price and gigabytes is not None else None


def monthly(bytes_per_second: float | None, price: Price | None) -> str:
    """A month of this traffic: its price, or else its volume."""
    gigabytes = gigabytes_a_month(bytes_per_second)
    return price(gigabytes) if price else volume(gigabytes)


def volume(gigabytes: float | None) -> str:
    return figure(gigabytes / 1000, "TB") if gigabytes and gigabytes >= 1000 else figure(gigabytes, "GB")
