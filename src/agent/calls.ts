import { RootswapError, toFailure } from '../model/errors.js';
import { defaultLimits, type Limits } from '../model/limits.js';
import { toPlain } from '../model/plain.js';
import type { FromAgent, FromOrchestrator } from '../protocol/messages.js';
import type { Gate } from './gate.js';
import { unknownExport } from './handles.js';

/** Runs one `registry.call` as an operation. Never rejects. */
export async function answerCall(
  gate: Gate,
  call: FromOrchestrator<'call'>,
  // An older orchestrator states no `callBytes`.
  { jsonDepth, callBytes = defaultLimits.callBytes }: Limits,
): Promise<FromAgent<'result'>> {
  const { id, module, export: name, args } = call;
  const label = `call ${module}.${name}`;
  try {
    const live = gate.admit();
    const operation = live ? gate.route(live, { label }) : await gate.wait(label);
    try {
      const exports = operation.module(module);
      if (typeof exports[name] !== 'function') throw unknownExport(module, name, exports);
      const subject = `The result of ${module}.${name}`;
      const most = {
        bytes: callBytes,
        message: `${subject} is larger than ${callBytes} bytes as JSON (limits.callBytes).`,
      };
      const value: unknown = await exports[name](...args);
      const plain = toPlain(value, { subject, depth: jsonDepth, most, code: 'call-failed', phase: 'call' });
      operation.release();
      return { type: 'result', id, value: plain };
    } catch (error) {
      operation.release(true, error);
      throw error;
    }
  } catch (error) {
    const failure = toFailure(error, 'call-failed', 'call');
    if (!(error instanceof RootswapError)) failure.module = module;
    return { type: 'result', id, failure };
  }
}
