"""The size of a cluster, from a sentence such as "one node with 23 CPUs" or "3 workers, 8 GPUs each"."""

import re

from lahar.domain.aggregates.coverage import Room
from lahar.domain.resources import CPU, GPU, MEMORY

_MOST_NODES = 200
_NUMBERS = {"a": 1, "single": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "eight": 8}
_NUMBERS |= {"一": 1, "单": 1, "两": 2, "二": 2, "三": 3, "四": 4, "八": 8}
_COUNT = rf"\d{{1,5}}|{'|'.join(_NUMBERS)}"
_UNITS = {
    CPU: (r"v?cpus?(?: cores)?|cores?|c|核", 1000),
    GPU: (r"gpus?|cards?|[张块]?显?卡|[张块] ?gpu", 1),
    MEMORY: (r"gi?b?(?: of)?(?: memory| ram| ?内存)?", 2**30),
}
_AMOUNT = rf"(?:{_COUNT}) ?(?:{'|'.join(units for units, _ in _UNITS.values())})(?![a-z])"
_AMOUNTS = rf"(?P<amounts>{_AMOUNT}(?:(?:,? and |[,，、/] ?| ?){_AMOUNT}){{0,2}})"  # noqa: RUF001
_NODE = r"(?:(?:gpu|cpu|worker|compute|idle) )?(?:node|worker|machine|server|host)s?|[个台] ?(?:节点|机器)?|节点"
_LINK = r"(?:[ ,:，(（]|with|of|has|have|having|each|that|which|每[个台]|节点|各|有|是){1,8}"  # noqa: RUF001
_START = r"(?<![a-z0-9./-])"
_OF_NODES = re.compile(rf"{_START}(?P<nodes>{_COUNT}) ?(?:{_NODE}){_LINK}{_AMOUNTS}(?P<total> in (?:all|total))?")
_OF_CLUSTER = re.compile(
    rf"(?:cluster (?:only )?(?:has|with|of)(?: only| a total of)? |集群(?:[一总]?共|只)?有? ?){_AMOUNTS}"
    rf"|{_START}{_AMOUNTS.replace('amounts', 'free')} (?:free|idle|in the cluster)\b"
)
_OF_SOMETHING_ELSE = re.compile(r"(?:queue|job|pod|task|gang|request|needs?|asks?|队列|任务|申请)[^.,;，。]*$")  # noqa: RUF001


def room_in(sentence: str) -> Room | None:
    """A job has workers and nodes too, so a clause that is about one says nothing of the cluster."""
    sentence = sentence[:2000].lower()
    for found in (*_OF_NODES.finditer(sentence), *_OF_CLUSTER.finditer(sentence)):
        parts = found.groupdict()
        nodes = 1 if parts.get("total") else _number(parts.get("nodes") or "1")
        each = {
            resource: _number(amount[1]) * size
            for resource, (units, size) in _UNITS.items()
            if (amount := re.search(rf"({_COUNT}) ?(?:{units})(?![a-z])", parts["amounts"] or parts["free"]))
        }
        is_plausible = 0 < nodes <= _MOST_NODES and each and all(each.values())
        if is_plausible and not _OF_SOMETHING_ELSE.search(sentence, 0, found.start()):
            return Room(nodes=nodes, each=each)
    return None


def _number(word: str) -> int:
    return _NUMBERS.get(word) or int(word)
