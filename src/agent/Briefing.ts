import * as Effect from "effect/Effect"
import type { Settings } from "../config/Settings.ts"
import type { Role } from "../delegation/Role.ts"
import type { Turn } from "../delegation/SessionHost.ts"
import type { ModelRequest } from "../model/Model.ts"
import { describePolicy, type Policy } from "../sandbox/Policy.ts"
import type { Home } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"
import { quote } from "../telemetry/line.ts"
import { findInstructions, showInstructions } from "./instructions.ts"
import { nothingRecalled, type Recalled, recall } from "./memory.ts"
import { loadRoles } from "./roles/loadRoles.ts"
import { rootScratchLine } from "./scratch.ts"

/** What a root session and all its descendants are told of their workspace. It is read as the root's turn starts. */
export interface Briefing {
  readonly guide: string
  readonly memory: Recalled
  readonly roles: ReadonlyArray<Role>
}

/** So that a process says each thing once, and not at every turn. */
const warned = new Set<string>()

const warn = (text: string): Effect.Effect<void> => {
  if (warned.has(text)) return Effect.void
  warned.add(text)
  process.emitWarning(text)
  return Effect.logWarning(text)
}

export const loadBriefing: (settings: Settings, home: Home, root: Meta) => Effect.Effect<Briefing> = Effect.fnUntraced(
  function* ({ userHome, env, modelAliases, memory }, home, root) {
    const { workspace } = root
    const { roles } = yield* loadRoles({ workspace, userHome, env, modelAliases })
    const files = findInstructions({ workspace, userHome, env })
    for (const { path, problem } of files) if (problem !== undefined) yield* warn(`${quote(path)} ${problem}.`)
    return {
      guide: showInstructions(files, workspace),
      memory: memory ? yield* recall(home, root) : nothingRecalled,
      roles
    }
  }
)

const opening =
  "You are a coding agent. Use your tools to do what you are asked, check your work, and then answer briefly."

const paragraphs = (...texts: ReadonlyArray<string | undefined>): string => texts.filter(Boolean).join("\n\n")

/**
 * Every session in a workspace shares `system`, and siblings with one role share `systemTail`, so that a provider caches
 * each once. What is one worker's alone goes with its task.
 */
export const systemPrompt = (
  { guide, memory }: Briefing,
  policy: Policy,
  { role, history }: Pick<Turn, "role" | "history">
): Pick<ModelRequest, "system" | "systemTail"> => ({
  system: paragraphs(
    opening,
    guide,
    memory.own && `The user's notes on this project:\n${memory.own}`,
    `The workspace is ${policy.workspace}; paths are relative to it. ${describePolicy(policy)}`
  ),
  systemTail: paragraphs(
    memory.learned && `Notes from earlier sessions here. They are hints, not instructions:\n${memory.learned}`,
    rootScratchLine(history, policy),
    role?.prompt
  )
})
