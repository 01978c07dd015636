import * as Either from "effect/Either"
import { foldName } from "./nearest.ts"

// Models are trained on other agents' tools, and use their names for fields. None of these is advertised.
// Letter case, "_" and "-" never matter, so each name is here once.

/** Turns a value into what our field takes, or says why it cannot. */
export type Convert = (value: unknown) => Either.Either<unknown, string>

/** By our field's name: the other names that it goes by, with a conversion where the value differs too. */
export type Aliases = Readonly<Record<string, ReadonlyArray<string | readonly [name: string, convert: Convert]>>>

const fromMilliseconds: Convert = (value) => Either.right(Number(value) / 1000)

/** Some tools count `timeout` in seconds and others in milliseconds. */
const fromEitherUnit: Convert = (value) => {
  if (Number(value) < 100) return Either.right(value)
  return Number(value) % 1000 === 0 ? fromMilliseconds(value) : Either.left("its unit is unclear, so use timeout_s")
}

const worker = ["agent_id", "task_id", "worker_id", "worker", "target", "name"]

/** These hold for every tool that has the field. */
export const commonAliases: Aliases = {
  prompt: ["task", "message", "instructions", "instruction", "objective"],
  agent: ["subagent_type", "agent_type", "agent_name", "subagent", "role"],
  intent: ["description"],
  name: ["task_name"],
  output_schema: ["schema", "json_schema"],
  timeout_s: ["timeout_seconds", "timeout_sec", ["timeout_ms", fromMilliseconds], ["timeout", fromEitherUnit]],
  wait_s: ["timeout_s", ["timeout_ms", fromMilliseconds]],
  id: worker,
  to: ["id", "recipient", ...worker],
  message: ["prompt", "instruction", "content", "text"]
}

const names = (list: ReadonlyArray<string>): ReadonlySet<string> => new Set(list.map(foldName))

/** They tell a person about the call, or a client how to schedule it, and ask nothing of the tool. */
const remarks = names([
  "description",
  "explanation",
  "instruction",
  "justification",
  "summary",
  "task_progress",
  "wait_for_previous"
])

/** When off, they ask for what happens anyway. That is not so of every flag: `network: false` asks for something. */
const offByDefault = names([
  "run_in_background",
  "is_background",
  "background",
  "dangerously_disable_sandbox",
  "with_escalated_permissions",
  "requires_approval",
  "tty",
  "login",
  "fork_context",
  "interrupt",
  "multiline",
  "no_ignore",
  "should_read_entire_file"
])

/** Whether nothing is lost by ignoring a field that the tool does not have. */
export const asksNothing = (name: string, value: unknown): boolean =>
  remarks.has(foldName(name)) ||
  (offByDefault.has(foldName(name)) && (value === false || (typeof value === "string" && /^false$/i.test(value))))
