"""Drawing the growth benchmark."""

from statistics import median

from matplotlib.figure import Figure

from benchmarks.agents import OURS

_SMOOTHED_OVER = 15


def draw(runs, path):
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    prompt, disk, cpu = figure.subplots(1, 3)
    for agent, turns in runs.items():
        style = {"label": agent, "linewidth": 2.2 if agent == OURS else 1.2}
        prompt.plot([turn.tokens for turn in turns], **style)
        disk.plot([turn.disk for turn in turns], **style)
        spans = (turns[max(0, n - _SMOOTHED_OVER) : n + 1] for n in range(len(turns)))
        cpu.plot([median(turn.cpu for turn in span) for span in spans][5:], **style)
    titles = ("Prompt, tokens", "Disk, MB", "CPU for a turn, ms (rolling median)")
    for axes, title in zip((prompt, disk, cpu), titles, strict=True):
        axes.set(title=title, xlabel="Turn", ylim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    prompt.legend(frameon=False)
    figure.savefig(path, dpi=110)
