import type { Settings } from "../config/Settings.ts"
import type { Tier } from "../delegation/Tier.ts"
import { providerKeyNames } from "../model/Model.ts"
import type { Policy } from "../sandbox/Policy.ts"
import type { Home } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"

/** What a session may touch under `tier`, as the operator has set things up. */
export const policyOf = (settings: Settings, home: Home, { workspace, dir }: Meta, tier: Tier): Policy => ({
  tier,
  workspace,
  network: settings.network,
  stateHome: home.path,
  sessionDir: dir,
  configFile: settings.configFile,
  secretEnv: providerKeyNames
})
