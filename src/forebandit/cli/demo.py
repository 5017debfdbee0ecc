"""`forebandit demo`."""

import sys

from forebandit.cli.backtest import Outputs, run_backtest
from forebandit.cli.trace_options import expand_options


@expand_options
def demo(outputs: Outputs) -> None:
    """Backtest a month of generated load on EC2's C4 types. Needs no file.

    \b
    Example:
      forebandit demo --report demo.html
    """
    from forebandit.lab.workload import generated_trace
    from forebandit.vm import C4, Fleet, load_per_vcpu

    outputs.check()
    trace = generated_trace()
    run_backtest(trace, Fleet(C4, load_per_vcpu(trace.values, peak_vcpus=40)), outputs)
    print(
        "\nThis load is generated, not real. On your own: forebandit backtest FILE --peak-vcpus N",
        file=sys.stderr,
    )
