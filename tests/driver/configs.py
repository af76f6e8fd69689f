"""Random valid configurations, with limits small enough to be reached."""

import json

TIERS = ("meta", "platform", "engineering", "domain", "creative")
ORIGINS = ("interactive", "cron", "background")
PROFILES = ("default", "studio", "agents")
CAPS = ("small", "other")
MODELS = ("large", "little")
# In every configuration and never reached or adjusted, so it must count every token.
WITNESS = {"name": "all", "per": "month", "max_tokens": 10**14}


def some(dice, chance=0.5, **choices):
    """Each key with that chance, and one of its values."""
    return {key: dice.choice(values) for key, values in choices.items() if dice.random() < chance}


def fleet_table(dice, url):
    """Unlike the rest, it can only change with a restart."""
    return {"url": url, "sync_seconds": 0.2, "timeout_seconds": 0.2} | some(
        dice,
        when_unreachable=("share", "allow", "stop"),
        allowance_percent=(0, 1, 50, 100),
        lost_after_seconds=(1, 30),
    )


def random_config(dice, fleet, witness_scope):
    scopes = ("local", "fleet") if fleet else ("local",)
    config = {
        "mode": "observe" if dice.random() < 0.15 else "enforce",
        # No two are alike, so `hello` shows which configuration is in force.
        "lease_seconds": dice.choice((0.05, 5, 120, 120)) + dice.random() / 100,
        **some(
            dice,
            0.4,
            slots=(1, 4, 16, 16),
            stop_grace_seconds=(0, 0.02, 1e9),
            overdraft_after_seconds=(0, 0.02),
            defer_after_seconds=(0, 0.02),
            max_queue_seconds=(0.001, 0.1, 1e9),
            max_lock_hold_seconds=(0.001, 0.1),
            max_depth=(1, 3),
            max_descendants=(1, 5),
            max_activations=(1, 4),
            max_repeats=(1, 3),
            lock_root=("~", "/", "vault", "~/loop"),
            timezone=("UTC", "Asia/Kolkata", "Pacific/Kiritimati", "America/Adak"),
        ),
        "skills": {
            "plain*": _policy(dice) | some(dice, tier=TIERS, writes_to=([], ["a"], ["./b"]))
        },
        "tiers": {dice.choice(TIERS): _policy(dice)},
        "origins": {dice.choice(ORIGINS): _policy(dice) | some(dice, max_priority=(0, 40))},
        "profiles": {dice.choice(PROFILES): some(dice, max_priority=(0, 60))},
        "max_loaded_tokens_per_tier": some(dice, 0.3, meta=(0, 50), domain=(0, 50)),
        "loading": some(
            dice, max_index_tokens=(0, 99), max_activated_tokens=(0, 99), match=(True,)
        ),
        "ledger": some(dice, 0.2, sync=("always",), rotate_megabytes=(0.001, 0.1)),
        "prices": some(dice, large=({"input": 3, "output": 15}, {"input": 0, "output": 10**9})),
        "notify": some(dice, 0.1, command=("true", "false", ["/absent"])),
        "caps": [WITNESS | {"scope": witness_scope}],
        "provider_limits": [],
    }
    for name in dice.sample(CAPS, dice.randint(0, 2)):
        config["caps"].append({"name": name, "scope": dice.choice(scopes), **_cap(dice)})
    for name in dice.sample(("account", "model"), dice.randint(0, 2)):
        limit = {"name": name, "scope": dice.choice(scopes), **_provider_limit(dice)}
        config["provider_limits"].append(limit)
    return config | ({"fleet": fleet} if fleet else {})


def as_toml(config):
    return "".join(f"{key} = {_inline(value)}\n" for key, value in config.items())


def _policy(dice):
    budget = some(
        dice,
        0.2,
        max_tokens=(0, 2000),
        max_tool_calls=(0, 3),
        max_wall_seconds=(0, 0.05),
        max_model_calls=(0, 3),
        max_cost_usd=(0, 0.02),
        max_billed_tokens=(5000,),
    )
    return {"budget": budget, **some(dice, priority=(0, 30, 100))}


def _cap(dice):
    return {
        "per": dice.choice(("hour", "day", "week", "month", "2s", "5h")),
        "max_tokens": dice.choice((0, 20_000, 10**6, 10**9, 10**15)),
        **some(dice, 0.3, max_cost_usd=(1, 10**9), max_billed_tokens=(10**5, 10**12)),
        **some(dice, 0.3, skill=("writer*",), tier=TIERS, profile=PROFILES, origin=ORIGINS),
        **some(dice, each=("skill", "tier", "profile", "origin")),
    }


def _provider_limit(dice):
    return some(
        dice,
        0.4,
        provider=("acme",),
        model=("l*", "large"),
        max_in_flight=(1, 4, 1000),
        max_requests_per_minute=(5, 10**5),
        max_tokens_per_minute=(2000, 10**9),
    )


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {_inline(v)}' for key, v in value.items()) + "}"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else json.dumps(value)
