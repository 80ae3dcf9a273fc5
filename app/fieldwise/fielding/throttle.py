"""Anyone can use a study's link or its public key, so new respondents who do are let in at a limited rate."""

import limits

from fieldwise.errors import RateLimited
from fieldwise.studies.study import Study

# Counted in each process and not in Redis, so that the limit holds, and fielding goes on, when Redis is down.
_limiter = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage())


def admit(study: Study, address: str) -> None:
    hourly = limits.RateLimitItemPerHour(study.definition.public_starts_per_address_per_hour)
    overall = limits.RateLimitItemPerMinute(study.definition.public_starts_per_minute)
    # The address first, so that one script cannot use up everyone else's share.
    if not _limiter.test(hourly, study.secret, address):
        raise RateLimited("too many people have started from this address; see public_starts_per_address_per_hour")
    if not _limiter.hit(overall, study.secret):
        raise RateLimited("too many people are starting at once; try again shortly, or see public_starts_per_minute")
    _limiter.hit(hourly, study.secret, address)
