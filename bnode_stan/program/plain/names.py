"""Stan identifiers that are the model's own names, wherever Stan allows them."""

import re
import unicodedata

from bnode_stan.model.system import TIME_NAME, System

_KEYWORDS = """
array auto break cholesky_factor_corr cholesky_factor_cov column_stochastic_matrix complex complex_matrix
complex_row_vector complex_vector continue corr_matrix cov_matrix data else export extern false fatal_error for
functions fvar generated get_lp if in increment_log_prob int jacobian lower matrix model multiplier offset ordered
parameters positive_ordered print profile quantities real reject repeat return row_stochastic_matrix row_vector
simplex static struct sum_to_zero_matrix sum_to_zero_vector target then transformed true tuple typedef unit_vector
until upper var vector void while"""
_OURS = """
abs_tol after_t0 all_times arrived count_mean covariate_row covariate_times distinct_times edges future_edges
future_times grid interval interval_edges is_among latest_marks log_lik lowest marks max_steps n_all
n_covariate_times n_fitted n_future n_future_intervals n_grid n_intervals n_restarts n_series n_terms n_times
noise_kept noise_sd noise_unit noisy_states path place probability rel_tol restarts rhs robust_counts row row_times
series shares split start state step t t0 temperature term terms times value whole"""
_SUFFIX = re.compile(r"(^|_)(lp|lpdf|lpmf|lupdf|lupmf|l?c?cdf|rng|jacobian)$")


def _spelled(name: str) -> str:
    """In ASCII, with Greek letters by their names, and "S -> I" as S_to_I."""
    name = re.sub(r"(^|[(:] ?)-> ", " into ", name)
    name = re.sub(r"([^\s(]+) ->(?=\)?$)", r"out of \1", name).replace("->", "to")
    letters = []
    for letter in unicodedata.normalize("NFKD", name):
        title = unicodedata.name(letter, "")
        greek = title.split()[-1].replace("LAMDA", "LAMBDA") if title.startswith("GREEK") else ""
        letters.append((greek.title() if letter.isupper() else greek.lower()) or letter)
    text = "_".join(re.findall(r"[A-Za-z0-9]+", "".join(letters).encode("ascii", "ignore").decode()))[:60]
    return text.rstrip("_") if text[:1].isalpha() else f"x{text}".rstrip("_")


class Names:
    """A name that is taken, by Stan or by the program, gains an underscore, or else a number."""

    def __init__(self, system: System) -> None:
        self.system = system
        self._given: dict[tuple[str, str], str] = {(TIME_NAME, ""): "t"}
        self._taken = {*_KEYWORDS.split(), *_OURS.split()}
        constants = [name.partition("[")[0] for name in system.constants]
        own = [*system.parameters, *constants, *system.groups.labels, *system.reported, *system.covariates]
        for name in sorted(
            [*own, *(network.name for network in system.networks)], key=lambda x: _spelled(x) != x
        ):
            self.of(name)
        for column in system.observations:
            self.column(column)

    def of(self, name: str, suffix: str = "") -> str:
        """The identifier of one of the model's names, or with a suffix of something that belongs to it."""
        wish = _spelled({"spacing()": "dt"}.get(name, name))
        return self._claim((name, suffix), f"{wish}_{suffix}" if suffix else wish)

    def column(self, name: str, suffix: str = "") -> str:
        """The same for an observed column, which may be called like a state."""
        wish = _spelled(name)
        ending = suffix or "obs" * (wish in self._taken)
        return self._claim((f"column({name})", suffix), f"{wish}_{ending}" if ending else wish)

    def _claim(self, key: tuple[str, str], wish: str) -> str:
        if key not in self._given:
            found, number = wish, 0
            while found in self._taken or _SUFFIX.search(found):
                number += 1
                found = f"{wish}_{number if number > 1 else ''}"
            self._taken.add(found)
            self._given[key] = found
        return self._given[key]
