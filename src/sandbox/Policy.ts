import { homedir } from "node:os"
import { relative } from "node:path"
import * as Schema from "@effect/schema/Schema"
import * as Effect from "effect/Effect"
import { type Grant, grantedPaths } from "../delegation/Grant.ts"
import type { Tier } from "../delegation/Tier.ts"
import { isWithin, realOrSame } from "./paths.ts"
import type { PrivateCopy } from "./privateCopy.ts"

/** Everything that decides what one session may touch. */
export interface Policy {
  readonly tier: Tier
  /** A real path. */
  readonly workspace: string
  /** The private copy that the session works in, if it does. */
  readonly copy?: PrivateCopy | undefined
  /** Whether commands under `workspace-write` may use the network. */
  readonly network: boolean
  /** A real path. */
  readonly stateHome: string
  /** Inside `stateHome`. */
  readonly sessionDir: string
  /** The session's own folder to write in, inside `stateHome`. It does not exist until a tool needs it. */
  readonly scratch: string
  /** The scratch of each ancestor. A root has none. */
  readonly scratchesAbove: ReadonlyArray<string>
  /** The one folder that holds the scratches of all descendants, and nothing else. */
  readonly scratchesBelow: string
  /** Where the fence keeps the package caches that commands fill, inside `stateHome`. */
  readonly caches: string
  /** Absolute. What the operator has opened beyond the defaults. */
  readonly readPaths: ReadonlyArray<string>
  /** Absolute. Under `read-only` they can only be read. */
  readonly writePaths: ReadonlyArray<string>
  /** What a person has opened to this turn, under any tier. Its paths are real. */
  readonly grants: ReadonlyArray<Grant>
  /** Further variables for fenced commands. A name that ends in `*` stands for all that start so. */
  readonly passEnv: ReadonlyArray<string>
  readonly configFile: string
  /** Holds the daemon's token, with which a command could start a task outside its own fence. */
  readonly tokenFile?: string | undefined
  /** Our own keys, which no `*` in `passEnv` matches. */
  readonly secretEnv: ReadonlyArray<string>
}

export class WorkspaceRefused extends Schema.TaggedError<WorkspaceRefused>()("WorkspaceRefused", {
  workspace: Schema.String,
  problem: Schema.String,
  remedy: Schema.String
}) {
  override get message(): string {
    return `The workspace ${this.workspace} ${this.problem}. ${this.remedy}.`
  }
}

/** A path as models and evidence name it: relative to the workspace when inside it. */
export const shown = ({ workspace }: Policy, path: string): string =>
  isWithin(path, workspace) ? relative(workspace, path) || "." : path

/** The operator's files, which no fenced session may read or write. */
export const ownFiles = ({ configFile, tokenFile }: Policy): ReadonlyArray<string> =>
  tokenFile === undefined ? [configFile] : [configFile, tokenFile]

export const isFenced = ({ tier }: Pick<Policy, "tier">): boolean => tier !== "danger-full-access"

export const hasNetwork = ({ tier, network, grants }: Pick<Policy, "tier" | "network" | "grants">): boolean =>
  tier === "danger-full-access" || (tier === "workspace-write" && network) || grants.some((grant) => "network" in grant)

/** Whether it can change anything but its scratch. */
export const canWrite = ({ tier, grants }: Pick<Policy, "tier" | "grants">): boolean =>
  tier !== "read-only" || grantedPaths(grants, "write").length > 0

/** Refuses a workspace that would let a fenced session out of its fence. */
export const checkWorkspace = (
  policy: Pick<Policy, "tier" | "workspace" | "stateHome">
): Effect.Effect<void, WorkspaceRefused> =>
  Effect.suspend(() => {
    const { tier, workspace, stateHome } = policy
    const refuse = (problem: string, remedy: string) => new WorkspaceRefused({ workspace, problem, remedy })
    const move = "Work in a project folder, or set SUBAGENT_HOME to a folder outside it"
    if (isFenced(policy) && isWithin(workspace, stateHome)) return refuse(`is in the state home ${stateHome}`, move)
    if (tier !== "workspace-write") return Effect.void
    if (isWithin(realOrSame(homedir()), workspace)) {
      return refuse("contains your home folder", "Work in a project folder, or use the read-only sandbox")
    }
    return isWithin(stateHome, workspace) ? refuse(`contains the state home ${stateHome}`, move) : Effect.void
  })

/** What a model needs to know of its tier, for the system prompt. It is the same for every session in that tier. */
export const describePolicy = (policy: Policy): string => {
  const scratch = "Pass a file to another agent through your scratch folder, as /tmp is private."
  const network = hasNetwork(policy) ? "" : ", and commands have no network"
  switch (policy.tier) {
    case "read-only":
      return `Sandbox: read-only. You can write only in your scratch folder${network}. ${scratch}`
    case "workspace-write":
      return `Sandbox: workspace-write. You can write only in the workspace (not git's hooks or config, nor agent or editor settings) and your scratch folder${network}. ${scratch}`
    case "danger-full-access":
      return `There is no sandbox, so take care outside the workspace. ${scratch}`
  }
}
