import type { Artifact } from '../model/artifact.js';
import type { Digest } from '../model/digest.js';
import { RootswapError } from '../model/errors.js';
import { messageBytes } from '../model/limits.js';
import { type Bundle, diffManifests, type Manifest } from '../model/manifest.js';
import type { Part } from '../protocol/parts.js';
import type { BundleOffer, Lack } from '../protocol/requests.js';
import { type Connection, Unanswered } from './connection.js';

export interface UploadProgress {
  /** How many artifacts the orchestrator lacked, and their size. */
  artifacts: number;
  bytes: number;
  sentBytes: number;
}

export interface Offer<T> {
  registry: string;
  bundle: Bundle;
  /** A manifest that the registry probably holds. */
  base: Manifest | undefined;
  ask(offer: BundleOffer, payload: Uint8Array[]): Promise<T | Lack>;
  onUpload(progress: UploadProgress): void;
}

/** Small enough to show progress, and to let other clients' work in between. */
const batchBytes = 1024 * 1024;
/** Enough that a distant orchestrator's round trip does not cap the upload. */
const batchesInFlight = 16;
/** An edit this small goes with its push unasked, which saves two round trips. */
const eagerBytes = 256 * 1024;
/** Inputs this small, such as a tsconfig, go with every offer, since asking for them would cost more. */
const eagerInputBytes = 4096;
/** Artifacts can be released between two rounds, but not again and again. */
const maxRounds = 6;

const sizeOf = (artifacts: readonly Artifact[]): number =>
  artifacts.reduce((sum, { bytes }) => sum + bytes.length, 0);

function artifactOf(bundle: Bundle, digest: Digest): Artifact {
  const artifact = digest === bundle.inputs?.digest ? bundle.inputs : bundle.artifacts.get(digest);
  if (artifact) return artifact;
  const module = bundle.manifest.modules.find((entry) => entry.artifact === digest)?.name;
  throw new RootswapError('invalid-bundle', 'begin', `The bundle lacks the artifact of ${module}.`, {
    module,
  });
}

type Begun = Extract<Lack, { lacks: 'artifacts' }>['begun'];

/** With `inParts`, a large artifact is cut up, so that its upload can resume. */
function* batches(
  artifacts: Artifact[],
  inParts: boolean,
  begun: Begun,
): Generator<{ payload: Uint8Array[]; part?: Part }> {
  let payload: Uint8Array[] = [];
  let room = batchBytes;
  for (const { digest, bytes } of artifacts) {
    if (bytes.length > room && payload.length > 0) {
      yield { payload };
      [payload, room] = [[], batchBytes];
    }
    if (!inParts || bytes.length <= batchBytes) {
      payload.push(bytes);
      room -= bytes.length;
      continue;
    }
    for (
      let offset = digest === begun?.artifact ? begun.offset : 0;
      offset < bytes.length;
      offset += batchBytes
    ) {
      yield {
        payload: [bytes.subarray(offset, offset + batchBytes)],
        part: { artifact: digest, offset, size: bytes.length },
      };
    }
  }
  if (payload.length > 0) yield { payload };
}

async function upload(
  connection: Connection,
  offer: Offer<unknown>,
  artifacts: Artifact[],
  begun: Begun,
): Promise<void> {
  const { flow = false, limits } = connection.welcome;
  const total = { artifacts: artifacts.length, bytes: sizeOf(artifacts) };
  const most = Math.min(batchesInFlight, Math.ceil(limits.pendingRequests / 4));
  let sentBytes = artifacts.some(({ digest }) => digest === begun?.artifact) ? begun!.offset : 0;
  offer.onUpload({ ...total, sentBytes });
  const inFlight: Promise<void>[] = [];
  for (const { payload, part } of batches(artifacts, flow, begun)) {
    const sizes = payload.map((bytes) => bytes.length);
    const sent = connection.request('upload', { registry: offer.registry, sizes, part }, { payload }).then(
      () => offer.onUpload({ ...total, sentBytes: (sentBytes += sizes.reduce((sum, size) => sum + size)) }),
      (error: unknown) => {
        // A lost upload has begun nothing.
        if (!(error instanceof Unanswered)) throw error;
        throw new RootswapError('unreachable', 'begin', `The upload was cut short: ${error.message}`);
      },
    );
    // Only the first failure is awaited.
    sent.catch(() => {});
    if (inFlight.push(sent) >= most) await inFlight.shift();
  }
  await Promise.all(inFlight);
}

/** Asks, and supplies what the orchestrator says it lacks, until it has the whole bundle. */
export async function offerBundle<T extends object>(connection: Connection, offer: Offer<T>): Promise<T> {
  const { bundle } = offer;
  const { engine, digest } = bundle.manifest;
  const { patches, limits } = connection.welcome;
  const inputs =
    patches && sizeOf(bundle.inputs ? [bundle.inputs] : []) <= messageBytes(limits)
      ? bundle.inputs
      : undefined;
  let { base } = offer;
  for (let round = 0; round < maxRounds; round++) {
    const change = diffManifests(base, bundle.manifest);
    let eager =
      base && round === 0 ? change.set.flatMap((entry) => bundle.artifacts.get(entry.artifact) ?? []) : [];
    const bytes = sizeOf(eager);
    if (bytes > eagerBytes) eager = [];
    if (eager.length > 0) offer.onUpload({ artifacts: eager.length, bytes, sentBytes: bytes });
    const payload = eager.map((artifact) => artifact.bytes);
    if (inputs && inputs.bytes.length <= eagerInputBytes) payload.push(inputs.bytes);
    const sizes = payload.map((part) => part.length);
    const answer = await offer.ask(
      {
        engine,
        digest,
        base: base?.digest ?? null,
        change: change as BundleOffer['change'],
        inputs: inputs?.digest,
        sizes,
      },
      payload,
    );
    if (!('lacks' in answer)) return answer;
    if (answer.lacks === 'base') base = undefined;
    else
      await upload(
        connection,
        offer,
        answer.digests.map((digest) => artifactOf(bundle, digest)),
        answer.begun,
      );
  }
  const message =
    'The orchestrator still lacks artifacts that were sent to it: something alters them on the way.';
  throw new RootswapError('invalid-bundle', 'begin', message);
}

/** The orchestrator holds one bundle's uploads for a connection, and pushes must arrive in the order they were made. */
export class Turns {
  #last: Promise<void> = Promise.resolve();

  /** `work` starts once the one before it has settled or called `pass`. */
  take<T>(work: (pass: () => void) => Promise<T>): Promise<T> {
    const before = this.#last;
    let pass!: () => void;
    this.#last = new Promise((resolve) => (pass = resolve));
    return before.then(() => work(pass)).finally(pass);
  }
}
