import * as Schema from "@effect/schema/Schema"

/** What a person can open to one turn, beyond its tier. */
export const Grant = Schema.Union(
  Schema.Struct({ network: Schema.Literal(true) }),
  Schema.Struct({ read: Schema.String }),
  Schema.Struct({ write: Schema.String })
)
export type Grant = typeof Grant.Type

export const grantedPaths = (grants: ReadonlyArray<Grant>, access: "read" | "write"): ReadonlyArray<string> =>
  grants.flatMap((grant: Partial<Record<"read" | "write", string> & { network: true }>) => grant[access] ?? [])

export const describeGrant = (grant: Grant): string =>
  "network" in grant ? "use the network" : "read" in grant ? `read ${grant.read}` : `write ${grant.write}`
