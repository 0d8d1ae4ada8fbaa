"""The reference scheduler's filters and scores, node by node."""

import math

from lahar.domain.resources import CPU, GPU, MEMORY, total


class Nodes:
    def __init__(self, world):
        self.world, self.nodes = world, world.nodes
        self.filters = bool(world.having(["predicates"], "enablePredicate"))

    def load(self, node, without):
        return total(pod.request for pod in self.world.on(node) if pod.status not in without)

    def fits(self, pod, node, without):
        used, size = self.load(node, without), self.nodes[node].allocatable
        names = {CPU, MEMORY, *pod.request} if pod.asks else pod.request
        return all(used.get(name, 0) + pod.request.get(name, 0) <= size.get(name, 0) for name in names)

    def fits_now(self, pod, node):
        return self.fits(pod, node, ["Pipelined"])

    def fits_later(self, pod, node):
        return self.fits(pod, node, ["Releasing", "Evicted"])

    def has_slot(self, node):
        return self.load(node, ["Evicted"]).get("pods", 0) < self.nodes[node].allocatable["pods"]

    def near(self, node, key):
        """The pods in the same domain."""
        labels = self.nodes[node].labels
        domain = [name for name, spec in self.nodes.items() if key in labels and spec.labels.get(key) == labels[key]]
        return [pod for name in domain for pod in self.world.on(name) if pod.status != "Evicted"]

    def peers(self, node, term):
        return sum(term.selector.matches(other.spec.labels) for other in self.near(node, term.topology_key))

    def wishes(self, pod, node, kind):
        """The terms of this kind by which placed pods in the node's domains select the pod."""
        return [
            term
            for other in self.world.pods
            for term in getattr(other.spec.constraints, kind)
            if term.selector.matches(pod.spec.labels) and other in self.near(node, term.topology_key)
        ]

    def is_selected(self, pod, node):
        return all(requirement.matches(self.nodes[node].labels) for requirement in pod.spec.constraints.node_selector)

    def untolerated(self, pod, node, effect):
        taints = (taint for taint in self.nodes[node].taints if taint.effect == effect)
        return sum(not any(each.tolerates(taint) for each in pod.spec.constraints.tolerations) for taint in taints)

    def spread_count(self, pod, node, rule):
        others = self.near(node, rule.topology_key)
        live = (other for other in others if other.status != "Releasing" and self.is_selected(pod, other.node))
        return sum(rule.selector.matches(other.spec.labels) for other in live)

    def failures(self, pod, node):
        """For each filter that fails, whether an eviction could help."""
        if not self.filters:
            return []
        spec, wants = self.nodes[node], pod.spec.constraints
        fixed = [spec.cordoned, not self.is_selected(pod, node), self.untolerated(pod, node, "NoSchedule")]
        present = (other for other in self.world.on(node) if other.status != "Evicted")
        passing = [
            any(set(other.spec.constraints.host_ports) & set(wants.host_ports) for other in present),
            any(self.peers(node, term) for term in wants.required_anti_affinity),
            self.wishes(pod, node, "required_anti_affinity"),
        ]
        for term in wants.required_affinity:
            is_first = term.selector.matches(pod.spec.labels) and not any(self.peers(n, term) for n in self.nodes)
            fixed.append(term.topology_key not in spec.labels or not (is_first or self.peers(node, term)))
        for rule in (rule for rule in wants.spread if rule.is_required):
            counted = [n for n in self.nodes if rule.topology_key in self.nodes[n].labels and self.is_selected(pod, n)]
            emptiest = min((self.spread_count(pod, n, rule) for n in counted), default=0)
            skew = self.spread_count(pod, node, rule) + rule.selector.matches(pod.spec.labels) - emptiest
            fixed.append(rule.topology_key not in spec.labels)
            passing.append(skew > rule.max_skew)
        return [False for failed in fixed if failed] + [True for failed in passing if failed]

    def reachable(self, pod):
        return [node for node in self.nodes if all(self.failures(pod, node))]

    def must_wait_for_nominee(self, pod, was_filtered):
        if pod.nominated not in self.nodes:
            return True
        failures = self.failures(pod, pod.nominated) + [True] * (
            self.filters and not (was_filtered and self.has_slot(pod.nominated))
        )
        leaving = (other for other in self.world.on(pod.nominated) if other.status == "Releasing")
        victims = (other for other in leaving if other.task.evicted_by or other.task.evicting)
        return not failures or (
            all(failures) and any((v.spec.priority or 0) < (pod.spec.priority or 0) for v in victims)
        )

    def best(self, pod):
        feasible = [
            node
            for node in self.nodes
            if self.fits_later(pod, node) and not self.failures(pod, node)
            if (pod.asks and not self.filters) or self.has_slot(node)
        ]
        if pod.nominated in feasible and pod.asks:
            return pod.nominated
        candidates = [node for node in feasible if self.fits_now(pod, node)] or feasible
        return max(candidates, key=self.scores(pod, candidates).get, default=None)

    def scores(self, pod, candidates):
        scores = dict.fromkeys(candidates, 0.0)
        for option in self.world.having(["nodeorder", "binpack"], "enableNodeOrder"):
            for node in candidates:
                scores[node] += self.binpack(pod, node) if option.name == "binpack" else self.resources(pod, node)
        if candidates and self.world.having(["nodeorder"], "enableNodeOrder"):
            for weight, points in self.preferences(pod, candidates):
                scores = {node: score + weight * points[node] for node, score in scores.items()}
        return scores

    def binpack(self, pod, node):
        used, size = total((self.load(node, ["Pipelined"]), pod.request)), self.nodes[node].allocatable
        names = [name for name in (CPU, MEMORY) if name in pod.asks]
        if not names or any(used[name] > size[name] for name in names):
            return 0
        return sum(used[name] / size[name] for name in names) / len(names) * 100

    def resources(self, pod, node):
        used, size = total((self.load(node, ["Evicted"]), pod.request)), self.nodes[node].allocatable
        least = sum(max(size[name] - used.get(name, 0), 0) * 100 // size[name] for name in (CPU, MEMORY)) // 2
        if not pod.asks:
            return least
        names = [CPU, MEMORY, GPU] if GPU in pod.asks else [CPU, MEMORY]
        parts = [min(used.get(name, 0) / size[name], 1) for name in names if size.get(name)]
        mean = sum(parts) / len(parts)
        deviation = math.sqrt(sum((part - mean) * (part - mean) for part in parts) / len(parts))
        return least + int((1 - (deviation if GPU in pod.asks else abs(parts[0] - parts[1]) / 2)) * 100)

    def preferences(self, pod, candidates):
        wants = pod.spec.constraints

        def relative(raw):
            return {node: 100 * points // (max(raw.values()) or 1) for node, points in raw.items()}

        def liking(node):
            labels = self.nodes[node].labels
            return sum(term.weight for term in wants.preferred_nodes if all(r.matches(labels) for r in term.labels))

        def pull(node, kind):
            own = sum(term.weight * self.peers(node, term) for term in getattr(wants, kind))
            return own + sum(term.weight for term in self.wishes(pod, node, kind))

        yield 2, relative({node: liking(node) for node in candidates})
        yield -3, relative({node: self.untolerated(pod, node, "PreferNoSchedule") for node in candidates})
        raw = {node: pull(node, "preferred_affinity") - pull(node, "preferred_anti_affinity") for node in candidates}
        low, high = min(raw.values()), max(raw.values())
        yield 2, {node: int(100 * ((points - low) / (high - low or 1))) for node, points in raw.items()}
        for rule in (rule for rule in wants.spread if not rule.is_required):
            yield 2, dict.fromkeys(candidates, 0) | self.evenness(pod, candidates, rule)

    def evenness(self, pod, candidates, rule):
        domains = {
            n: self.nodes[n].labels[rule.topology_key] for n in candidates if rule.topology_key in self.nodes[n].labels
        }
        weight = math.log(len(set(domains.values())) + 2)
        raw = {node: int(self.spread_count(pod, node, rule) * weight + rule.max_skew - 1 + 0.5) for node in domains}
        low, high = min(raw.values(), default=0), max(raw.values(), default=0)
        return {node: 100 * (high + low - points) // high if high else 100 for node, points in raw.items()}
