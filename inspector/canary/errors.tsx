import type { CanaryError } from '../../src/model/canary.js';
import { codeFrame } from '../../src/model/frame.js';
import { Empty, Name, Panel } from '../parts/basics.js';
import { Frame } from '../parts/failure.js';
import { useLoaded } from '../parts/hooks.js';
import { useSession } from '../session.js';
import type { Source } from '../source.js';
import type { Trial } from './trials.js';

async function frameOf(
  source: Source,
  generation: number,
  { location, frame }: CanaryError,
): Promise<string> {
  if (frame) return frame;
  const { file } = location!;
  const list = await source.modules(generation);
  if (!list) throw new Error(`The source of generation ${generation} is not retained.`);
  const module = list.modules.find(({ name }) => name === file);
  const found = module && (await source.text(module.artifact));
  if (!found || 'missing' in found) throw new Error(`The push does not hold the source of ${file}.`);
  return codeFrame(found.text, location!) || `${file} has no line ${location!.line}.`;
}

function SourceLines({
  generation,
  error,
  place,
}: {
  generation: number;
  error: CanaryError;
  place: string;
}) {
  const { source, live } = useSession();
  const loaded = useLoaded(`${generation} ${place} ${live.state}`, () => frameOf(source, generation, error));
  return loaded.value ? <Frame frame={loaded.value} /> : <p class="dim">{loaded.error ?? 'Loading…'}</p>;
}

const placeOf = ({ location }: CanaryError): string | undefined =>
  location && `${location.file}:${location.line}`;

export function Errors({ trial: { key, generation, canary } }: { trial: Trial }) {
  const session = useSession();
  const shown = canary.errors.find((error) => error.location && placeOf(error) === session.route.source);
  return (
    <Panel title="Commonest errors" class="errors" tools={<span class="dim">of the candidate</span>}>
      {canary.errors.length === 0 ? (
        <Empty title={canary.candidate.errors > 0 ? 'No message was reported' : 'None'} />
      ) : (
        <ol class="scroll">
          {canary.errors.map((error) => {
            const place = placeOf(error);
            const open = place !== undefined && place === session.route.source;
            return (
              <li key={`${place} ${error.message}`} class="failure">
                <b class="number">{error.count.toLocaleString('en')}×</b>
                <p class="message">{error.message}</p>
                {place && (
                  <a
                    class="mono"
                    aria-expanded={open}
                    href={session.href({ view: 'canary', push: key, source: open ? '' : place })}
                  >
                    <Name name={place} />
                  </a>
                )}
                {error === shown && <SourceLines generation={generation} error={error} place={place!} />}
              </li>
            );
          })}
        </ol>
      )}
    </Panel>
  );
}
