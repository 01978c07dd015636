// The workers as a tree with a timeline beside it. Only the rows in view are drawn.
import type { VNode } from "preact"
import { useLayoutEffect, useRef, useState } from "preact/hooks"
import { isActive } from "../../delegation/Worker.ts"
import { cutShort, duration, inline } from "../../delegation/wording.ts"
import type { Summary } from "../protocol.ts"
import { useKeys } from "./keys.ts"
import { type Live, type Member, nameOf } from "./Live.ts"
import { Cost, Dot } from "./parts.tsx"
import { connection, go, now, route } from "./state.ts"
import { type Scale, type Span, scaleOf, spanOf } from "./timeline.ts"

/** Pixels. The heading is one row high too. */
const rowHeight = 30

const noticeableMs = 100

const percent = (share: number): string => `${(share * 100).toFixed(2)}%`

const Bars = ({ span, scale, state }: { span: Span; scale: Scale; state: string }): VNode => {
  const { called, began, ended } = span
  const bar = (kind: string, from: number, to: number, verb: string) => (
    <i
      data-state={kind}
      title={`${verb} ${duration((to - from) / 1000)}, from ${new Date(from).toLocaleTimeString()}`}
      style={{ left: percent(scale.at(from)), width: percent(scale.at(to) - scale.at(from)) }}
    />
  )
  return (
    <>
      {began - called >= noticeableMs && bar("waiting", called, began, "Waited for a slot for")}
      {state !== "waiting" && bar(state, began, ended, "Ran for")}
    </>
  )
}

const marks = { applied: "merged", held: "held", conflict: "conflict", nothing: "" }

export const Tree = ({ live, summary }: { live: Live; summary: Summary }): VNode => {
  const [folded, setFolded] = useState<ReadonlySet<string>>(new Set())
  const [scrolled, setScrolled] = useState(0)
  const box = useRef<HTMLDivElement>(null)
  const all = live.tree
  const shown = all.filter(({ path }) => !path.slice(0, -1).some((id) => folded.has(id)))
  const selected = route.value.worker ?? ""
  const index = shown.findIndex(({ id }) => id === selected)

  const rows = all.flatMap(({ row }) => row ?? [])
  const isMoving = connection.value === "live" && (summary.turn_started_at !== undefined || rows.some(isActive))
  const time = isMoving ? now.value : now.peek()
  const scale = scaleOf(rows.map((row) => spanOf(row, time)))
  const parents = new Set(all.map(({ path }) => path.at(-2)))
  const askers = new Set(live.questions.map(({ worker = "" }) => worker))

  const fold = (id: string, isFolded: boolean): void =>
    setFolded(new Set(isFolded ? [...folded, id] : [...folded].filter((other) => other !== id)))
  const select = (at: number): void => go(summary.id, shown[Math.max(0, Math.min(at, shown.length - 1))]?.id)
  const moves = {
    j: () => select(index + 1),
    k: () => select(index - 1),
    h: () =>
      parents.has(selected) && !folded.has(selected) ? fold(selected, true) : go(summary.id, shown[index]?.path.at(-2)),
    l: () => fold(selected, false)
  }
  useKeys(moves)
  const inTree: Record<string, () => void> = {
    ArrowDown: moves.j,
    ArrowUp: moves.k,
    ArrowLeft: moves.h,
    ArrowRight: moves.l,
    Home: () => select(0),
    End: () => select(shown.length)
  }

  useLayoutEffect(() => {
    if (box.current === null || index < 0) return
    const { scrollTop, clientHeight } = box.current
    box.current.scrollTop = Math.max(Math.min(scrollTop, index * rowHeight), (index + 2) * rowHeight - clientHeight)
  }, [selected, index < 0])

  const line = (member: Member, at: number): VNode => {
    const { id, path, row, call } = member
    const state = askers.has(id) ? "asking" : (row?.status ?? (summary.state === "asking" ? "running" : summary.state))
    const span = row && spanOf(row, time)
    const isTimed = row === undefined || isActive(row) || row.elapsed_s !== undefined
    const since = span?.called ?? summary.turn_started_at
    const isFolded = folded.has(id)
    return (
      <div
        key={id}
        id={`row-${id}`}
        role="row"
        aria-level={path.length + 1}
        aria-rowindex={at + 2}
        aria-selected={id === selected}
        aria-expanded={parents.has(id) ? !isFolded : undefined}
        style={{ top: `${(at + 1) * rowHeight}px` }}
        onClick={() => go(summary.id, id)}
      >
        <span role="gridcell" class="who" style={{ "--depth": path.length }}>
          <span class="fold" aria-hidden="true" onClick={() => fold(id, parents.has(id) && !isFolded)} />
          <Dot state={state} />
          <b>{inline(nameOf(member))}</b>
          {row?.stop && (
            <span class="mark" data-state="held">
              {cutShort(row.stop)}
            </span>
          )}
          {row?.merge && marks[row.merge] && (
            <span class="mark" data-state={row.merge}>
              {marks[row.merge]}
            </span>
          )}
          <span class="dim">{inline((state === "running" && call?.label) || row?.intent || "")}</span>
        </span>
        <span role="gridcell" class="state" data-state={state}>
          {state.replace("_", " ")}
        </span>
        <span role="gridcell" class="number">
          {isTimed && since !== undefined && duration(((span?.ended ?? time) - since) / 1000)}
        </span>
        <span role="gridcell" class="number">
          <Cost usage={row?.usage ?? summary.usage} />
        </span>
        <span role="gridcell" class="lane">
          {scale.cuts.map((at) => (
            <s style={{ left: percent(at) }} title="Idle time is left out here" />
          ))}
          {span && <Bars span={span} scale={scale} state={state} />}
        </span>
      </div>
    )
  }

  const first = Math.max(0, Math.min(Math.floor(scrolled / rowHeight), shown.length) - 10)
  return (
    <div
      id="tree"
      ref={box}
      role="treegrid"
      tabIndex={0}
      aria-label="Workers"
      aria-rowcount={shown.length + 1}
      aria-activedescendant={`row-${selected}`}
      style={{ "--row": `${rowHeight}px`, height: `${(shown.length + 1) * rowHeight + 6}px` }}
      onScroll={({ currentTarget }) => setScrolled(currentTarget.scrollTop)}
      onKeyDown={(event) => {
        if (event.key in inTree) event.preventDefault()
        inTree[event.key]?.()
      }}
    >
      <div role="rowgroup" style={{ height: `${(shown.length + 1) * rowHeight}px` }}>
        <div role="row" class="heading" aria-rowindex={1}>
          <span role="columnheader">Worker</span>
          <span role="columnheader">State</span>
          <span role="columnheader" class="number">
            Time
          </span>
          <span role="columnheader" class="number">
            Cost
          </span>
          <span role="columnheader" class="lane" aria-label="Timeline">
            {rows.length > 0 &&
              scale.ticks.map(({ at, seconds }) => (
                <small style={{ left: percent(at) }}>{duration(seconds).replace(/\.0(?=s)|(?<=[mh])0[sm]$/, "")}</small>
              ))}
          </span>
        </div>
        {shown.slice(first, first + 20 + innerHeight / rowHeight / 2).map((member, at) => line(member, first + at))}
      </div>
    </div>
  )
}
