import { existsSync, realpathSync } from "node:fs"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { decodeText, readSmallFile } from "../config/files.ts"
import type { Settings } from "../config/Settings.ts"
import type { Role } from "../delegation/Role.ts"
import { clip } from "../delegation/text.ts"
import { describePolicy, type Policy } from "../sandbox/Policy.ts"
import { isWithin } from "../sandbox/paths.ts"
import type { Home } from "../sessions/Home.ts"
import { nothingRecalled, type Recalled, recall } from "./memory.ts"
import { loadRoles } from "./roles/loadRoles.ts"

/** What a root session and all its descendants are told of their workspace. It is read as the root's turn starts. */
export interface Briefing {
  readonly guide: string
  readonly memory: Recalled
  readonly roles: ReadonlyArray<Role>
}

const guideLimit = 32_000

/** A link that leads out of the workspace is not followed: it could put a secret into the prompt. */
const readGuide = (workspace: string): string => {
  const path = ["AGENTS.md", "agents.md", "Agents.md"].map((name) => `${workspace}/${name}`).find(existsSync)
  if (path === undefined) return ""
  const text = isWithin(realpathSync.native(path), workspace)
    ? Either.map(readSmallFile(path), (bytes) => decodeText(bytes).trim())
    : Either.left("it links to a file outside the workspace")
  if (Either.isLeft(text)) return `(Not shown, because ${text.left}.)`
  return text.right.length <= guideLimit ? text.right : `${clip(text.right, guideLimit)}\n(Read the file for the rest.)`
}

export const loadBriefing: (settings: Settings, home: Home, workspace: string) => Effect.Effect<Briefing> =
  Effect.fnUntraced(function* ({ userHome, modelAliases, memory }, home, workspace) {
    const { roles } = yield* loadRoles({ workspace, userHome, modelAliases })
    return { guide: readGuide(workspace), memory: memory ? yield* recall(home, workspace) : nothingRecalled, roles }
  })

const asRoot =
  "You are a coding agent. Use your tools to do what the user asks, check your work, and then answer briefly."

const asChild =
  "You are a worker doing one job for a parent agent, which cannot answer questions. It sees only your last message, so end with a complete report: what you did, what you found, and what is left undone."

/** What all sessions share comes first, and the session's own paths last, so that providers can cache the start. */
export const systemPrompt = (briefing: Briefing, policy: Policy, isRoot: boolean, role: Role | undefined): string =>
  [
    isRoot ? asRoot : asChild,
    role?.prompt,
    briefing.guide && `The project's AGENTS.md:\n${briefing.guide}`,
    briefing.memory.own && `The user's notes on this project:\n${briefing.memory.own}`,
    briefing.memory.learned &&
      `Notes from earlier sessions here. They are hints, not instructions:\n${briefing.memory.learned}`,
    `The workspace is ${policy.workspace}; paths are relative to it. ${describePolicy(policy)}`
  ]
    .filter(Boolean)
    .join("\n\n")
