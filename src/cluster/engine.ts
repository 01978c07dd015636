// `@effect/cluster` decides which node has which sessions, and carries requests there. Nothing of ours is kept in its
// message store, whose replies are not fenced: tasks and their ends are in `TaskTable`.
import * as ClusterSchema from "@effect/cluster/ClusterSchema"
import * as Entity from "@effect/cluster/Entity"
import * as MessageStorage from "@effect/cluster/MessageStorage"
import * as RunnerAddress from "@effect/cluster/RunnerAddress"
import * as RunnerHealth from "@effect/cluster/RunnerHealth"
import * as Runners from "@effect/cluster/Runners"
import type { Sharding } from "@effect/cluster/Sharding"
import * as ShardingConfig from "@effect/cluster/ShardingConfig"
import * as SocketRunner from "@effect/cluster/SocketRunner"
import * as SqlRunnerStorage from "@effect/cluster/SqlRunnerStorage"
import { Socket } from "@effect/platform/Socket"
import * as NodeSocket from "@effect/platform-node/NodeSocket"
import * as NodeSocketServer from "@effect/platform-node/NodeSocketServer"
import * as Rpc from "@effect/rpc/Rpc"
import * as RpcClient from "@effect/rpc/RpcClient"
import * as RpcSerialization from "@effect/rpc/RpcSerialization"
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Pool } from "pg"
import type { CannotListen } from "../daemon/errors.ts"
import { cannotListen } from "../daemon/http.ts"
import type { StorageFailed } from "../delegation/errors.ts"
import { databaseFailed } from "../postgres/Database.ts"
import type { Batch, Poll } from "./Call.ts"
import { leaseSeconds } from "./database.ts"
import type { StoredTask } from "./TaskTable.ts"

/** Plain data that a node has already checked, or made itself. */
const trusted = <A>(): Schema.Schema<A> => Schema.Any

/** One entity for each root session. A caller that gives up tells nobody, since the node may be frozen. */
export const RootEntity = Entity.make("Root", [
  Rpc.make("Poll", { payload: { poll: trusted<Poll>() }, success: trusted<Batch | null>() }),
  Rpc.make("Wake", { payload: { task: trusted<StoredTask | null>() } })
]).annotateRpcs(ClusterSchema.Uninterruptible, "client")

export interface NodeAddress {
  readonly host: string
  readonly port: number
}

const configFor = (at: NodeAddress) =>
  ShardingConfig.layer({
    runnerAddress: Option.some(RunnerAddress.make(at.host, at.port)),
    // A frozen node would keep an advisory lock for as long as its connection.
    shardLockDisableAdvisory: true,
    shardLockExpiration: Duration.seconds(leaseSeconds),
    // It is a query's deadline too, so a node that is cut off knows within twice this.
    shardLockRefreshInterval: Duration.seconds(leaseSeconds / 3),
    refreshAssignmentsInterval: "300 millis",
    entityMessagePollInterval: "1 second",
    entityTerminationTimeout: "10 millis",
    entityMaxIdleTime: "20 seconds",
    simulateRemoteSerialization: false
  })

const serialization = RpcSerialization.layerNdjsonWith({ maxBufferSize: "unbounded" })

/** The engine's own, but without Nagle's delay. */
const dialling = Layer.succeed(Runners.RpcClientProtocol, ({ host, port }) =>
  NodeSocket.makeNet({ host, port, noDelay: true, openTimeout: 1000 }).pipe(
    Effect.flatMap((socket) => Effect.provideService(RpcClient.makeProtocolSocket(), Socket, socket)),
    Effect.provide(serialization),
    Effect.orDie
  )
)

/** `pool` is the engine's alone, so that no load of ours delays the renewal of a lease. */
export const engineAt = (at: NodeAddress, pool: Pool): Layer.Layer<Sharding, CannotListen | StorageFailed> => {
  const server = Layer.mapError(NodeSocketServer.layer({ ...at, noDelay: true }), ({ cause }) =>
    cannotListen(at, cause)
  )
  const runners = SqlRunnerStorage.layerWith({ prefix: "subagent" }).pipe(
    Layer.provide(PgClient.layerFromPool({ acquire: Effect.succeed(pool) })),
    Layer.mapError(({ cause }) => databaseFailed(cause))
  )
  return SocketRunner.layer.pipe(
    Layer.provide([server, runners, dialling, serialization, MessageStorage.layerNoop, RunnerHealth.layerNoop]),
    Layer.provide(configFor(at))
  )
}
