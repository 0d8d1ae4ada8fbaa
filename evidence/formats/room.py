"""The size of a cluster, from a sentence such as "one node with 23 CPUs" or "3 workers, 8 GPUs each"."""

import re

from lahar.domain.aggregates.coverage import Room
from lahar.domain.resources import CPU, GPU, MEMORY, Resources

MOST_NODES = 200
_NUMBERS = {"a": 1, "single": 1, "one": 1, "two": 2, "three": 3, "four": 4}
_NUMBERS |= {"five": 5, "six": 6, "seven": 7, "eight": 8, "ten": 10}
_NUMBERS |= {"一": 1, "单": 1, "两": 2, "二": 2, "三": 3, "四": 4, "八": 8}
_COUNT = rf"\d{{1,5}}|{'|'.join(_NUMBERS)}"
_UNITS = {
    CPU: (r"v?cpus?(?: cores)?|cores?|c|核", 1000),
    GPU: (r"gpus?|cards?|[张块]?显?卡|[张块] ?gpu", 1),
    MEMORY: (r"gi?b?(?: of)?(?: memory| ram| ?内存)?", 2**30),
}
_FIGURE = r"\d{1,5}|one|two|three|four|five|six|seven|eight|ten|[一两二三四八]"
_MODEL = r"(?: ?[x*] ?)?(?:(?:nvidia |allocatable |[ahlvt]\d{1,3}s? ){1,2}(?=gpu|card|cpu))?"
_AMOUNT = rf"(?:{_FIGURE}) ?{_MODEL}(?:{'|'.join(units for units, _ in _UNITS.values())})(?![a-z])"
_AMOUNTS = rf"(?P<amounts>{_AMOUNT}(?:(?:,? and |[,，、/] ?| ?){_AMOUNT}){{0,2}})"  # noqa: RUF001
_NODE = r"(?:(?:gpu|cpu|worker|compute|idle) )?(?:node|worker|machine|server|host)s?|[个台] ?(?:节点|机器)?|节点"
_LINK = r"(?:[ ,.:，(（]|with|of|has|have|having|each|node|only|and|that|which|每[个台]|节点|各|有|是){1,10}"  # noqa: RUF001
_START = r"(?<![a-z0-9./-])"
_NODES = rf"(?P<nodes>{_COUNT}) ?(?:{_NODE})|(?:the|my|our|only) (?:node|machine|server)"
# These are compiled on first use, since that would slow the start of every command.
_OF_NODES = rf"{_START}(?:{_NODES}){_LINK}{_AMOUNTS}(?P<total> in (?:all|total))?"
_OF_CLUSTER = (
    r"(?:(?:cluster|minikube) (?:only )?(?:has|with|of)(?: only| a total of| a capacity of)? "
    rf"|(?:total|cluster) (?:resources?|capacity)(?: is| are|:) |集群(?:[一总]?共|只)?有? ?){_AMOUNTS}"
    rf"|{_START}{_AMOUNTS.replace('amounts', 'free')} (?:free|idle|in (?:the|our|my) cluster)\b"
)
_OF_ONE_NODE = rf"^\W*(?:\d+\W+)?(?:node|worker)[\w.-]*\d[ |:]+{_AMOUNTS}"
_OF_SOMETHING_ELSE = re.compile(r"(?:queue|job|pod|task|gang|request|needs?|asks?|队列|任务|申请)[^.,;，。]*$")  # noqa: RUF001


def room_in(sentence: str) -> Room | None:
    """A job has workers and nodes too, so a clause that is about one says nothing of the cluster."""
    sentence = sentence[:2000].lower()
    for found in (*re.finditer(_OF_NODES, sentence), *re.finditer(_OF_CLUSTER, sentence)):
        parts = found.groupdict()
        nodes = 1 if parts.get("total") else _number(parts.get("nodes") or "1")
        each = _amounts(parts["amounts"] or parts["free"])
        is_plausible = 0 < nodes <= MOST_NODES and each and all(each.values())
        if is_plausible and not _OF_SOMETHING_ELSE.search(sentence, 0, found.start()):
            return Room(nodes=nodes, each=each)
    return None


def node_in(row: str) -> Resources | None:
    """The size of one node, from a row of a table or a list: "| node1 | 4c8g |"."""
    found = re.match(_OF_ONE_NODE, row[:2000].lower())
    each = _amounts(found["amounts"]) if found else {}
    return each if each and all(each.values()) else None


def _amounts(text: str) -> Resources:
    return {
        resource: _number(amount[1]) * size
        for resource, (units, size) in _UNITS.items()
        if (amount := re.search(rf"({_FIGURE}) ?{_MODEL}(?:{units})(?![a-z])", text))
    }


def _number(word: str) -> int:
    return _NUMBERS.get(word) or int(word)
