"""The comments on columns that mean the same in every view. A view's own are in `views.py`."""

_ESTIMATES = {
    "naive": "Observed means",
    "conjugate": "Posterior with independent arms",
    "shrunk": "Posterior with a prior on the effect, which decides",
    "sequence": "Confidence sequence, valid at all looks at once",
}
_QUANTITIES = {
    "lift": "the relative difference from control; 0.05 is 5%",
    "low": "the lower end of the lift's 95% interval",
    "high": "the upper end of the lift's 95% interval",
    "diff": "the difference from control, in the metric's unit",
    "diff_low": "the lower end of the difference's 95% interval",
    "diff_high": "the upper end of the difference's 95% interval",
    "prob": "the chance that this arm is better than control",
    "risk": "the expected loss against control of choosing this arm, as a share of control's mean",
    "prob_best": "the chance that this arm is the best of all",
    "regret": "the expected loss against the best arm, as a share of control's mean",
}

COMMENTS = {
    **{
        f"{estimate}_{quantity}": f"{method}: {meaning}."
        for estimate, method in _ESTIMATES.items()
        for quantity, meaning in _QUANTITIES.items()
    },
    "prob_best": f"{_ESTIMATES['shrunk']}: {_QUANTITIES['prob_best']}.",
    "regret": f"{_ESTIMATES['shrunk']}: {_QUANTITIES['regret']}.",
    "p_value": 'One-sided unpooled z-test of "this arm is better". Not valid under peeking.',
    "experiment": "Its name in the project file; EXPERIMENT@NAME for a what-if.",
    "metric": "Its name in the project file.",
    "source": "Its name in the project file.",
    "arm": "Its name in the project file.",
    "look": "The look's number, from 1.",
    "closed": "False for the one open look, which holds all that is known.",
    "as_of": "The time, in UTC, up to which the look sees; NULL without a time column.",
    "units": "Units enrolled in all arms.",
    "enrolled": "Units enrolled in each arm, in the order of `experiments.arms`.",
    "in_several_arms": "Units seen in more than one arm, each counted in its first.",
    "verdict": "invalid, collecting, keep_control, ship, tie, hold, continue or inconclusive.",
    "verdict_arm": "The arm that the verdict names or, for a hold, that the numbers favour.",
    "reason": "The verdict in plain words.",
    "srm_p": "Sequential p-value of the arms' shares against the plan; under 0.001 is a mismatch.",
    "n": "Units that this metric counts.",
    "converters": "Units whose value is not zero; NULL where a source of totals does not say.",
    "total": "The sum of the units' values.",
    "mean": "total / n; or the ratio, or the quantile.",
    "cap": "The most that one unit counted for at this look; NULL without a cap.",
    "run": "The run's number.",
    "fingerprint": "Differs between settings that can give different results.",
    "control": "The first arm.",
    "arms": "The arms, control first.",
    "primary_metric": "The metric that decides.",
    "standing_alerts": "Ids of the alerts that still hold.",
    "units_to_verdict": "Roughly how many more units a verdict will take; NULL if that is unknown.",
    "days_to_verdict": "The same in days, at the recent pace.",
    "verdict_in_time": "Whether a verdict is likely before `end` and `max_duration`.",
    "verdict_wider": "The verdict under a prior three times wider.",
    "verdict_narrower": "The verdict under a prior three times narrower.",
    "survives_prior": "Whether both of those priors give the same verdict and arm.",
    "prior_conflict": "A notice if the data contradict the prior, else NULL.",
    "what_if_of": "The experiment that a what-if varies.",
    "concluded_at": "When it was marked as concluded, in UTC.",
    "last_rows_at": "When a run last found new rows for it, in UTC.",
    "updated_run": "The run that last updated it.",
    "settings": "The experiment's and its sources' tables of the project file.",
    "path": "Relative to the project file.",
}
