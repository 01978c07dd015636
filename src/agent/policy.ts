import type { Settings } from "../config/Settings.ts"
import type { Tier } from "../delegation/Tier.ts"
import { providerKeyNames } from "../model/Model.ts"
import type { Policy } from "../sandbox/Policy.ts"
import { type Home, rootDir } from "../sessions/Home.ts"
import type { Meta } from "../sessions/Meta.ts"

/**
 * Holds the scratch of the worker at the end of `line`, and the folders of its own workers. It does not depend on a
 * slot, so it lasts until the worker is deleted. An empty line gives the root's directory.
 */
export const workerFolder = (home: Home, rootId: string, line: ReadonlyArray<string>): string =>
  [rootDir(home, rootId), ...line].join("/workers/")

/** What a session may touch under `tier`, as the operator has set things up. */
export const policyOf = (settings: Settings, home: Home, { workspace, dir, root, line }: Meta, tier: Tier): Policy => ({
  tier,
  workspace,
  network: settings.network,
  stateHome: home.path,
  sessionDir: dir,
  scratch: `${workerFolder(home, root, line)}/scratch`,
  scratchesAbove: line.map((_, depth) => `${workerFolder(home, root, line.slice(0, depth))}/scratch`),
  scratchesBelow: `${workerFolder(home, root, line)}/workers`,
  // One for each tier, so that a read-only worker cannot plant code for one that writes.
  caches: `${rootDir(home, root)}/caches/${tier}`,
  readPaths: settings.readPaths,
  writePaths: settings.writePaths,
  grants: [],
  passEnv: settings.passEnv,
  configFile: settings.configFile,
  tokenFile: settings.tokenFile,
  secretEnv: providerKeyNames
})
