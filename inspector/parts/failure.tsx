import type { Failure } from '../../src/model/errors.js';
import { Facts } from './basics.js';

/** Lines of source, of which the one at fault starts with `>`. */
export const Frame = ({ frame }: { frame: string }) => (
  <pre tabIndex={0}>
    {frame.split('\n').map((line) => (
      <div class={line.startsWith('>') ? 'fault' : ''}>{line}</div>
    ))}
  </pre>
);

export function FailureDetail({ failure }: { failure: Failure }) {
  const { message, target, location, module, frame, code, phase } = failure;
  const source = location ? `${location.file}:${location.line}:${location.column}` : module;
  return (
    <div class="failure">
      <p class="message">{message}</p>
      <Facts facts={{ Target: target, Source: source, Phase: phase, Code: code }} />
      {frame && <Frame frame={frame} />}
    </div>
  );
}
