import { Owner } from "./Owner.ts"
import { Slots } from "./Slots.ts"

/**
 * What one session needs in order to delegate. It owns its delegations and their memory fibers. Each session
 * has its own, since a shared pool of slots would let parents block each other and would deadlock under nesting.
 */
export class Parent extends Owner {
  readonly id: string
  readonly slots: Slots

  constructor(id: string, parallel: number) {
    super()
    this.id = id
    this.slots = new Slots(parallel)
  }
}
