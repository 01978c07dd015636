import type { Overrides } from "../config/Settings.ts"
import type { Tier } from "../delegation/Tier.ts"

/** The flags of every command that runs turns. */
export interface HostFlags {
  readonly model?: string
  readonly sandbox?: Tier
  readonly network?: boolean
  readonly parallel?: number
}

/** With the workspace, for a command that starts sessions itself. */
export interface TurnFlags extends HostFlags {
  readonly workspace?: string
}

/** The arguments of a command about one session or worker. */
export interface Targeted {
  readonly target: string
  readonly session?: string
  readonly json: boolean
}

/** A flag that was not given leaves its setting to the environment and `config.toml`. */
export const agentOptions = ({ model, sandbox, network, parallel }: HostFlags): Overrides => ({
  model,
  sandbox,
  network,
  parallel
})
