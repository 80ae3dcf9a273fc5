"""Anyone can use a study's link or its public key, so new respondents who do are let in at a limited rate."""

import math
import time

import limits

from fieldwise.errors import RateLimited
from fieldwise.studies.study import Study

# Counted in each process and not in Redis, so that the limit holds, and fielding goes on, when Redis is down.
_limiter = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage())


def admit(study: Study, address: str, declining: bool = False) -> None:
    """Count a new respondent, or raise RateLimited. Those who decline are counted apart, since they start nothing."""
    hourly = limits.RateLimitItemPerHour(study.definition.public_starts_per_address_per_hour)
    overall = limits.RateLimitItemPerMinute(study.definition.public_starts_per_minute)
    name = f"{study.secret} {declining}"
    # The address is checked first, so that one script cannot use up everyone else's share.
    if not _limiter.test(hourly, name, address):
        cause = "too many people have started from this address; see public_starts_per_address_per_hour"
        raise _refusal(cause, hourly, name, address)
    if not _limiter.hit(overall, name):
        cause = "too many people are starting at once; try again shortly, or see public_starts_per_minute"
        raise _refusal(cause, overall, name)
    _limiter.hit(hourly, name, address)


def _refusal(cause: str, limit: limits.RateLimitItem, *of: str) -> RateLimited:
    error = RateLimited(cause)
    error.retry_after = max(math.ceil(_limiter.get_window_stats(limit, *of).reset_time - time.time()), 1)
    return error
