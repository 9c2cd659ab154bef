"""An engine whose clocks a test sets by hand."""

from dataclasses import replace

from monitor.engine.admission import Admission
from monitor.engine.delta import delta_of
from monitor.engine.engine import Engine
from monitor.state import codec
from monitor.state.schema import EngineState, Names
from monitor.summaries.declare import TABLES
from monitor.summaries.source import Source
from monitor.summaries.summary import summarise

TIMELINES = [name for name, table in TABLES.items() if table.is_timeline and name != "suspects"]


class Detectors(Engine):
    def __init__(self, config, state=None, tasks=None):
        admission = Admission(Names(tasks=dict(tasks or {})), config)
        super().__init__(config, state or EngineState(), {}, admission)

    def add(self, *batches):
        for batch in batches:
            named = {m: task for task, own in batch.predictions.items() for m in own.model.names}
            source = Source(batch, self.config, self.clock, self.delays.needs_cohorts)
            summary = summarise(source, TIMELINES)
            self.apply(replace(delta_of(batch), summary=summary, tasks=self.tasks | named))
        return self

    def advance(self, progress):
        self.progress = progress
        self.settle()
        return self

    def status(self):
        return self.alerting.status()

    def stored(self):
        return codec.encode(self.checkpoint())

    def restarted(self, config=None):
        state = codec.decode(self.stored(), EngineState)
        return type(self)(config or self.config, state, self.tasks)
