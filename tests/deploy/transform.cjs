// Runs panels' transformations in Grafana's own library.
// In: [{transformations, frames, units}]. Out, for each: its frames as {field: values}, and any
// transformation or unit that Grafana does not know, since it would ignore those.
const { JSDOM } = require("jsdom");
const { window } = new JSDOM("", { url: "http://127.0.0.1/" });
Object.assign(globalThis, { window, document: window.document });
globalThis.navigator ??= window.navigator;

const { readFileSync } = require("node:fs");
const { lastValueFrom } = require("rxjs");
const grafana = require("@grafana/data");

const known = new Map(Object.values(grafana.standardTransformers).map((step) => [step.id, step]));
grafana.standardTransformersRegistry.setInit(() =>
  [...known].map(([id, step]) => ({ id, name: id, transformation: async () => step })),
);

async function run({ transformations, frames, units }) {
  const given = frames.map((frame) => grafana.createDataFrame(frame));
  const result = await lastValueFrom(grafana.transformDataFrame(transformations, given));
  const named = (frame) => (field) => [grafana.getFieldDisplayName(field, frame, result), field.values];
  return {
    frames: result.map((frame) => Object.fromEntries(frame.fields.map(named(frame)))),
    unknown: [
      ...transformations.map((step) => step.id).filter((id) => !known.has(id)),
      ...units.filter((unit) => !grafana.getValueFormatterIndex()[unit]),
    ],
  };
}

Promise.all(JSON.parse(readFileSync(0, "utf8")).map(run)).then((results) =>
  console.log(JSON.stringify(results)),
);
