"""`segment --previous`: reading the earlier result, and carrying its review over."""

from geocrack.change.stored_results import align_results
from geocrack.core.callbacks import OnNotice
from geocrack.core.errors import GeocrackError
from geocrack.core.paths import UserPath, user_path
from geocrack.results.edits import read_edits
from geocrack.results.previous import carry_over
from geocrack.results.read import read_result
from geocrack.results.result import Batch, Result
from geocrack.results.update import update_results


class PreviousResult:
    """An earlier result. Read it before the run, so that a wrong one fails at once."""

    def __init__(self, result: UserPath | Result) -> None:
        self._stored = read_result(result)
        given = result.folder if isinstance(result, Result) else user_path(result)
        path = given if given.is_file() else given / "cracks.gpkg"
        self._edits = read_edits(path, self._stored.summary, beside=self._stored.plane)

    def carry_into(self, result: Result | Batch, on_notice: OnNotice | None) -> Result | Batch:
        """Give a result that has just been written this one's crack numbers and review.

        Where that cannot be done, the result stays as it is, and a notice says why.
        """
        notify = on_notice or (lambda text: None)
        if isinstance(result, Batch):
            notify(
                "Nothing was carried over from the previous result: the inputs are separate photos."
            )
            return result
        try:
            new = read_result(result, beside=self._stored.plane)
            move = align_results(self._stored, new)
        except GeocrackError as error:
            notify(f"Nothing was carried over from the previous result: {error.args[1]}.")
            return result
        for notice in carry_over(self._stored, self._edits, new, move):
            notify(notice)
        updated: list[Result] = []
        folder = new.folder
        update_results(
            folder, [folder], is_replaceable=True, on_updated=lambda each, _: updated.append(each)
        )
        return updated[0]
