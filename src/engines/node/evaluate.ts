// The language's evaluation of a module graph, with cycles and top-level await. It keeps its own stack,
// so that it can pause between modules and no chain of imports is too long.
import { type Fault, Instance, lacksOriginal, runAs } from './instance.js';
import { linkKnown, loadOriginalNow } from './link.js';

/** An original whose turn has come: the request at `index` of `importer`. */
export interface Due {
  importer: Instance;
  index: number;
}

let clock = 0;

export function staticImports({ links, script }: Instance): Instance[] {
  return links.filter(
    (link, index): link is Instance =>
      link instanceof Instance && script.shape.requests[index]!.kind === 'import',
  );
}

export function faultOf({ evaluation }: Instance): Fault | undefined {
  return evaluation?.fault ?? evaluation?.cycleRoot.evaluation?.fault;
}

function execute(instance: Instance): unknown {
  const { body, run, checks, load } = instance;
  if (!load) throw new Error(`${instance.script.name} belongs to a candidate that was discarded.`);
  instance.body = undefined;
  for (const check of checks) check();
  return runAs(instance, () => (body ? body.next() : run!()));
}

function executeNow(instance: Instance): Fault | undefined {
  try {
    execute(instance);
    instance.order = ++clock;
    return undefined;
  } catch (error) {
    return { error, culprit: instance };
  }
}

/** The algorithm takes a search to be one step, so nothing may finish while one waits for an original. */
function betweenSearches(instance: Instance, work: () => void): void {
  const search = instance.load?.pausedSearch;
  if (search) void search.then(() => betweenSearches(instance, work));
  else work();
}

function executeAsync(instance: Instance): void {
  const failed = (error: unknown): void =>
    betweenSearches(instance, () => rejected(instance, { error, culprit: instance }));
  instance.evaluation!.suspended = true;
  try {
    (execute(instance) as Promise<unknown>).then(
      () => betweenSearches(instance, () => fulfilled(instance)),
      failed,
    );
  } catch (error) {
    queueMicrotask(() => failed(error));
  }
}

function finish(instance: Instance, fault?: Fault): void {
  const evaluation = instance.evaluation!;
  instance.status = 'evaluated';
  Object.assign(evaluation, { turn: 0, suspended: false, fault });
  for (const listener of evaluation.listeners.splice(0)) listener();
}

function rejected(instance: Instance, fault: Fault): void {
  const failing = [instance];
  for (const next of failing) {
    if (next.status === 'evaluated' || !next.evaluation) continue;
    finish(next, fault);
    failing.push(...next.evaluation.parents);
  }
}

function fulfilled(instance: Instance): void {
  if (instance.status === 'evaluated' || !instance.load) return;
  instance.order = ++clock;
  finish(instance);
  const ready: Instance[] = [];
  const finished = [instance];
  for (const done of finished) {
    for (const parent of done.evaluation!.parents) {
      if (faultOf(parent) || --parent.evaluation!.pending > 0) continue;
      ready.push(parent);
      if (!parent.script.shape.async) finished.push(parent);
    }
  }
  if (ready.length === 0) return;
  ready.sort((a, b) => a.evaluation!.turn - b.evaluation!.turn);
  instance.load.guarded(() => {
    for (const next of ready) {
      if (next.status === 'evaluated') continue;
      if (next.script.shape.async) {
        executeAsync(next);
        continue;
      }
      const fault = executeNow(next);
      if (fault) rejected(next, fault);
      else finish(next);
    }
  });
}

/** Notes that `instance` imports `dependency`, which the search has already been through. */
function follow(instance: Instance, dependency: Instance): Fault | undefined {
  const own = instance.evaluation!;
  let other = dependency.evaluation;
  if (!other) return undefined;
  if (dependency.status === 'evaluating') {
    if (other.search !== own.search) return undefined;
    own.lowestIndex = Math.min(own.lowestIndex, other.lowestIndex);
  } else {
    const fault = faultOf(dependency);
    if (fault) return fault;
    other = other.cycleRoot.evaluation!;
  }
  if (other.turn > 0) {
    own.pending++;
    other.parents.push(instance);
  }
  return undefined;
}

/** Loads an original that whoever drives the search could not wait for. */
function ensureOriginal({ importer, index }: Due): Fault | undefined {
  try {
    if (importer.load && lacksOriginal(importer, index)) loadOriginalNow(importer, index);
    return undefined;
  } catch (error) {
    return { error, culprit: importer };
  }
}

/**
 * Runs `start` and what it imports, as far as can be done without waiting. Yields each module before running
 * it, and each original that is due, which the caller may load before it asks for more.
 */
export function* evaluation(start: Instance): Generator<Instance | Due, void, void> {
  if (start.status !== 'linked') return;
  const search = {};
  const open: Instance[] = [];
  const path: { instance: Instance; next: number }[] = [];
  let index = 0;
  const enter = (instance: Instance): void => {
    instance.status = 'evaluating';
    instance.evaluation = {
      ...{ search, index, lowestIndex: index++, cycleRoot: instance },
      ...{ turn: 0, pending: 0, parents: [], suspended: false, listeners: [] },
    };
    open.push(instance);
    path.push({ instance, next: 0 });
  };

  let fault: Fault | undefined;
  for (enter(start); path.length > 0 && !fault;) {
    const step = path.at(-1)!;
    const { instance } = step;
    const request = instance.script.shape.requests[step.next];
    if (request) {
      const link = request.kind === 'import' ? instance.links[step.next] : undefined;
      if (link instanceof Instance) {
        if (link.status === 'linked') {
          enter(link);
          continue;
        }
        fault = follow(instance, link);
      } else if (lacksOriginal(instance, step.next) && !linkKnown(instance, step.next)) {
        const due = { importer: instance, index: step.next };
        yield due;
        fault = ensureOriginal(due);
      }
      step.next++;
      continue;
    }
    path.pop();
    const own = instance.evaluation!;
    if (own.pending === 0) yield instance;
    if (own.pending > 0 || instance.script.shape.async) {
      own.turn = ++clock;
      if (own.pending === 0) executeAsync(instance);
    } else fault = executeNow(instance);
    if (fault || own.lowestIndex < own.index) continue;
    for (const member of open.splice(open.lastIndexOf(instance))) {
      member.evaluation!.cycleRoot = instance;
      member.status = member.evaluation!.turn > 0 ? 'waiting' : 'evaluated';
    }
  }
  for (const member of open) finish(member, fault);
}

export function evaluate(start: Instance): void {
  for (const steps = evaluation(start); !steps.next().done;);
}

/** Resolves once `instance` and its cycle have ended, well or badly. Undefined if they have already. */
export function waitFor(instance: Instance): Promise<void> | undefined {
  const root = instance.evaluation?.cycleRoot;
  if (root?.status !== 'waiting') return undefined;
  return new Promise((resolve) => root.evaluation!.listeners.push(resolve));
}
