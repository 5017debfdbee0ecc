"""Saves an agent of each kind: python -m tests.agent.write_fixtures FOLDER

A released fixture is never rewritten, since it is the proof that users' files still open.
"""

import sys
from pathlib import Path

import forebandit as fb
from tests.agent.test_durability import KINDS, LOADS
from tests.agent.worlds import play, vm_agent


def write_fixtures(folder):
    for kind, options in KINDS.items():
        agent = vm_agent(LOADS, **options())
        play(agent, LOADS[:40])
        agent.decide()
        fb.save(agent, Path(folder) / f"{kind}.fb")


if __name__ == "__main__":
    write_fixtures(sys.argv[1])
