// A worker's connection to NATS, and what has passed over it for all its pipelines.

import { byId, setTile } from "./dom.js";
import { counted, number, size } from "./format.js";

function figures(nats) {
  const again = counted(Math.max(nats.connections - 1, 0), "reconnection");
  return [
    ["state", "NATS", nats.connected ? "Connected" : "Not connected", nats.connected ? again : "it keeps trying"],
    ["requests", "NATS requests", number(nats.requests), `${number(nats.too_large)} answers too large`],
    ["done", "Jobs done", number(nats.jobs_done), `${number(nats.jobs_failed)} more sent to errors`],
    ["held", "Jobs held", number(nats.jobs_held), `${number(nats.publishes_repeated)} results sent again`],
    ["again", "Jobs redelivered", number(nats.jobs_redelivered), `${number(nats.jobs_returned)} given back`],
    [
      "lost",
      "Messages lost",
      number(nats.messages_lost),
      `${size(nats.bytes_received)} in, ${size(nats.bytes_sent)} out`,
    ],
  ];
}

export function updateNats(nats) {
  byId("nats").hidden = !nats;
  if (!nats) return;
  for (const [key, ...texts] of figures(nats)) setTile(byId("nats"), `nats-${key}`, ...texts);
  byId("nats-state").classList.toggle("error", !nats.connected);
}
