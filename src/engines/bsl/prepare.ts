// The steps that lead to a prepared root. None of them can change the active one.
import { openArtifact } from '../../model/artifact.js';
import { type Phase, RootswapError } from '../../model/errors.js';
import { findModule } from '../../model/manifest.js';
import type { PrepareRequest } from '../engine.js';
import { diagnosed, parseDiagnostic, readStep } from './diagnostics.js';
import { originalsInstruction, prepareInstruction, stageInstruction } from './instructions.js';
import type { Module } from './modules.js';
import { bslBinding, fold, nameDigest } from './names.js';
import { readOriginals, readPrepared, readStaged } from './receipts.js';
import { type Exchange, NoReceipt, type Session } from './session.js';
import { markers, maxBatchItems, type Transaction } from './wire.js';

/** A batch takes no further module once it has this many bytes. */
const maxBatchBytes = 8 * 1024 * 1024;

export interface Candidate {
  session: Session;
  request: Pick<PrepareRequest, 'manifest' | 'artifact'>;
  transaction: Transaction;
  modules: readonly Module[];
  /** Throws once the candidate is discarded, late, or from an earlier life of the session. */
  proceed(): void;
  /** Where the work stands, for a time-out to tell. */
  doing: { phase: Phase; what: string };
}

function run<Receipt>({ session, proceed }: Candidate, exchange: Exchange<Receipt>): Promise<Receipt> {
  return session.run({ ...exchange, write: (stamp) => (proceed(), exchange.write(stamp)) });
}

const namesOf = (modules: readonly Module[]): string =>
  modules
    .slice(0, maxBatchItems)
    .map(({ name }) => name)
    .join(', ') + (modules.length > maxBatchItems ? ' and others' : '');

/** An original that does not exist stops a whole instruction compiling, with no marker to say so. */
export async function checkOriginals(candidate: Candidate): Promise<void> {
  const { session, modules } = candidate;
  const wanted = new Map<string, { name: string; module: string }>();
  for (const module of modules) {
    for (const { name, wiring } of module.dependencies) {
      if (wiring === 'overloaded' || session.originals.has(fold(name)) || wanted.has(fold(name))) continue;
      wanted.set(fold(name), { name, module: module.name });
    }
  }
  const check = async (names: string[]): Promise<NoReceipt | undefined> => {
    try {
      await run(candidate, { write: (stamp) => originalsInstruction(stamp, names), read: readOriginals });
      for (const name of names) session.originals.add(fold(name));
      return undefined;
    } catch (error) {
      if (error instanceof NoReceipt && !error.marked) return error;
      throw error;
    }
  };
  candidate.doing = { phase: 'prepare', what: 'checking the originals' };
  if (wanted.size === 0 || !(await check([...wanted.values()].map(({ name }) => name)))) return;
  for (const { name, module } of wanted.values()) {
    const error = await check([name]);
    if (!error) continue;
    // An executor that is down fails too, but does not speak of the name.
    const diagnostic = parseDiagnostic(error.text);
    if (
      !diagnostic.compilation &&
      !fold(error.text)
        .split(/[^\p{L}\d_]+/u)
        .includes(fold(name))
    )
      throw error;
    const what = `${module} depends on ${name}, which is neither in the bundle nor in the 1C configuration`;
    throw diagnosed('link-failed', 'prepare', what, diagnostic, { modules, module });
  }
}

function unregistered({ session, modules }: Candidate): Module[] {
  return modules.filter(({ name, registration, identity }) => {
    const registered = session.registrations.get(registration);
    if (registered === undefined || registered === identity) return registered === undefined;
    const message = `The registration name of ${name}, ${registration}, collides with another that this 1C session holds. Rename or rebuild the module.`;
    throw new RootswapError('invalid-bundle', 'stage', message, { module: name });
  });
}

export async function stage(candidate: Candidate): Promise<void> {
  const { session, request, transaction } = candidate;
  const bytesOf = ({ name }: Module): Buffer =>
    openArtifact(request.artifact(findModule(request.manifest, name)!.artifact)).code;
  const batches: Module[][] = [];
  let bytes = Infinity;
  for (const module of unregistered(candidate)) {
    if (bytes >= maxBatchBytes || batches.at(-1)?.length === maxBatchItems) {
      batches.push([]);
      bytes = 0;
    }
    batches.at(-1)!.push(module);
    bytes += bytesOf(module).length;
  }

  for (const [index, modules] of batches.entries()) {
    const batch = { transactionId: transaction.id, index, count: batches.length, modules };
    candidate.doing = { phase: 'stage', what: `registering ${namesOf(modules)}` };
    const { connected, failure } = await run(candidate, {
      write: (stamp) => {
        // 1C's own list stays right even when the receipt is lost.
        session.doubtRegistrations();
        return stageInstruction(stamp, batch, bytesOf);
      },
      read: (reply) => {
        const staged = readStaged(reply, batch, session.urls);
        for (const url of staged.urls) session.urls.add(url);
        session.noteSeance(staged.seanceId);
        return staged;
      },
    });
    if (!failure) continue;
    const { name } = modules[connected]!;
    const doubt = failure.known ? '' : '; the next push registers it again';
    const what = `1C did not register ${name} (step ${failure.phase}${doubt})`;
    throw diagnosed('engine-failed', 'stage', what, parseDiagnostic(failure.diagnostic), {
      modules,
      module: name,
    });
  }
}

/** What a prepare marker stands for. */
function refusal(phase: string, rest: string, modules: readonly Module[]): RootswapError | undefined {
  const { step, diagnostic: text } = readStep(rest);
  const diagnostic = parseDiagnostic(text);
  const [index, at] = step.startsWith(markers.step) ? step.slice(markers.step.length).split('.') : [];
  const module =
    modules[Number(index)] ??
    modules.find(({ name, epf }) =>
      step.startsWith(`${markers.artifact}artifact_sha256=${epf};logical_name_sha256=${nameDigest(name)};`),
    );
  const name = module?.name ?? 'A module';
  const where = { modules, module: module?.name };
  if (phase === 'create') {
    const what = `${name} ${diagnostic.compilation ? 'does not compile' : 'failed as it was created'}`;
    return diagnosed('evaluation-failed', 'prepare', what, diagnostic, where);
  }
  if (phase === 'wire') {
    const target = module?.dependencies[Number(at)]?.name;
    const how = target
      ? ` to ${target}, for which it must declare "Перем ${bslBinding(target)} Экспорт;"`
      : '';
    return diagnosed('link-failed', 'prepare', `${name} could not be wired${how}`, diagnostic, where);
  }
  if (phase !== 'probe') return undefined;
  return diagnosed('probe-failed', 'prepare', `${name} failed its probe`, diagnostic, where);
}

/** Creates, wires and probes the root. Gives the milliseconds that 1C took. */
export async function createRoot(candidate: Candidate): Promise<number> {
  const { transaction, modules } = candidate;
  candidate.doing = { phase: 'prepare', what: `creating ${namesOf(modules)}` };
  try {
    return await run(candidate, {
      write: (stamp) => prepareInstruction(stamp, transaction, modules),
      read: (reply) => readPrepared(reply, transaction),
    });
  } catch (error) {
    const marked = error instanceof NoReceipt ? error.marked : undefined;
    throw (marked?.marker === markers.prepare && refusal(marked.value, marked.rest, modules)) || error;
  }
}
