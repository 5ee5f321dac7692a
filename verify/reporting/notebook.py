"""The result class of the Python API, which adds a notebook display to the scoring layer's result."""

from scorecards.html.documents import render_notebook_html
from verify.reporting.card_files import build_result_card
from verify.scoring import results
from verify.scoring.flat_scores import flatten_scores


class Result(results.ScoringResult):
    """The outcome of a run. A notebook shows its verdicts and its card."""

    def __repr__(self) -> str:
        return "\n".join([f"<Result of {len(self.scores):,} scores>", *self.remarks, *self.verdicts])

    def to_flat_dict(self) -> dict[str, float]:
        """Return the finite scores by name, for TensorBoard, MLflow or W&B.

        Returns:
            A value for each key "system/variable/region/score/lead". The variable includes its level, and the
            score its settings. A stratum or a named truth is appended. If there is a baseline,
            "system/overall_improvement" has the overall improvement in percent.

        Example:
            >>> mlflow.log_metrics(evaluator.compute().to_flat_dict(), step=epoch)
        """
        return flatten_scores(self.scores, self.overall)

    def _repr_html_(self) -> str:
        return render_notebook_html(build_result_card(self), self.verdicts)
