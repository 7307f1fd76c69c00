"""Players of YuniKorn's config and quantity cases."""

from tests.conformance.yunikorn_scenarios import Player
from yunicore import ConfigError, InvalidInput
from yunicore_yunikorn import parse_config, parse_quantity


async def play_config(case):
    try:
        parse_config(case["yaml"])
        async with Player(case["yaml"]) as player:
            await player.scheduler.audit()
    except ConfigError as error:
        assert not (case["valid"] and case["loads"]), f"refused: {error}"
    else:
        assert case["valid"] and case["loads"], f"accepted, though {case.get('why', 'YuniKorn refuses it')}"


def play_quantity(case):
    try:
        value = parse_quantity(case["resource"], case["text"])
    except InvalidInput as error:
        assert case.get("error"), f"refused: {error}"
    else:
        assert value == case.get("value"), f"{case['text']!r} gave {value}, not {case.get('value', 'an error')}"
