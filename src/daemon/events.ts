import type { Event as AgentEvent, Happening, Origin } from "../delegation/Event.ts"

export type EventFrame = Origin & { readonly type: `${"" | "worker_"}${Happening["type"]}` }

/** What the root does too. A worker's have types of their own, so a client cannot take them for the root's. */
const prefixed: ReadonlySet<string> = new Set(["delta", "retry", "usage", "tool_start", "tool_end"])

export const eventFrame = (event: AgentEvent): EventFrame =>
  event.worker !== undefined && prefixed.has(event.type) ? { ...event, type: `worker_${event.type}` } : event

export const eventIn = (frame: EventFrame): AgentEvent =>
  ({ ...frame, type: frame.type.replace(/^worker_/, "") }) as AgentEvent
