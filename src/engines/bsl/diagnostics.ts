// Reads the platform's error text: the markers that instructions put there, and the frames that 1C adds.
import {
  LEAST_UPPER_BOUND,
  originalPositionFor,
  sourceContentFor,
  TraceMap,
} from '@jridgewell/trace-mapping';
import {
  clip,
  type ErrorCode,
  type FailureDetails,
  type Phase,
  RootswapError,
  type SourceLocation,
} from '../../model/errors.js';
import { codeFrame } from '../../model/frame.js';
import type { Module } from './modules.js';
import { fold } from './names.js';
import { markers, maxErrorLength } from './wire.js';

const maxFrames = 128;
const maxCauses = 32;
const compilationTag = '[ОшибкаКомпиляцииВстроенногоЯзыка]';
const frameLine = /^\{([^{}()]+)\(([1-9]\d{0,8})(?:, ?([1-9]\d{0,8}))?\)\}: ?(.*)$/;
const markerLine = new RegExp(
  `(${[markers.prepare, markers.swap, markers.discard, markers.session].join('|')})([a-z]+)\\r?(?:\\n|$)`,
);

/** A temporary storage URL lets its holder into the session. */
export function redact(text: string): string {
  return text.replace(/e1cib\/tempstorage\/[^\s"']*|seanceId=[^\s"']*/gi, '<temporary storage>');
}

export interface Marked {
  marker: string;
  value: string;
  /** The text after the marker's line. */
  rest: string;
}

/** The first marker counts: a module's own message may quote another. */
export function findMarker(error: string): Marked | undefined {
  const found = markerLine.exec(error);
  if (!found) return undefined;
  return { marker: found[1]!, value: found[2]!, rest: error.slice(found.index + found[0].length) };
}

/** Splits what follows a prepare marker into the step at fault and its diagnostic, less 1C's later stack. */
export function readStep(rest: string): { step: string; diagnostic: string } {
  const found = /^(.*);diagnostic_utf16_length=(0|[1-9]\d*)\r?\n/.exec(rest);
  if (!found) return { step: '', diagnostic: rest };
  return { step: found[1]!, diagnostic: rest.slice(found[0].length, found[0].length + Number(found[2])) };
}

interface Frame {
  unit: string;
  line: number;
  column: number | undefined;
}

export interface Diagnostic {
  /** Outermost first. */
  causes: { message: string; frames: Frame[] }[];
  compilation: boolean;
}

export function parseDiagnostic(given: string): Diagnostic {
  const text = redact(given.slice(0, maxErrorLength));
  let framesLeft = maxFrames;
  const causes = text
    .replaceAll(compilationTag, '')
    .split(/^[ \t]*по причине:[ \t]*\r?$/m, maxCauses)
    .map((cause) => {
      const frames: Frame[] = [];
      const message: string[] = [];
      let seen = 0;
      for (const line of cause.split(/\r?\n/)) {
        const [, unit, row, column, said = line] = frameLine.exec(line) ?? [];
        if (unit && framesLeft-- > 0) {
          frames.push({ unit, line: Number(row), column: column ? Number(column) : undefined });
        }
        // The first frame carries the message; the others only quote the calls that led to it.
        if (unit) seen++;
        if (seen <= 1 && !/^\[Ошибка[\p{L}, ]+\]$/u.test(line.trim())) message.push(said);
      }
      return { message: message.join('\n').trim(), frames };
    });
  return { causes, compilation: text.includes(compilationTag) };
}

interface Place {
  location: SourceLocation;
  source: string;
}

/** Undefined where the map has no usable answer. A map that decodes can still point at no file or no line. */
function follow(sourceMap: string, { line, column }: SourceLocation): Place | undefined {
  const map = new TraceMap(sourceMap);
  const needle = { line, column: column - 1 };
  let original = originalPositionFor(map, needle);
  if (original.source === null) original = originalPositionFor(map, { ...needle, bias: LEAST_UPPER_BOUND });
  if (!original.source || original.line < 1 || original.column < 0) return undefined;
  const source: unknown = sourceContentFor(map, original.source);
  return {
    location: { file: original.source, line: original.line, column: original.column + 1 },
    source: typeof source === 'string' ? source : '',
  };
}

function place(module: Module, { line, column }: Frame): FailureDetails & { location: SourceLocation } {
  const own = { location: { file: module.name, line, column: column ?? 1 }, source: module.source };
  const { location, source } = (module.sourceMap && follow(module.sourceMap, own.location)) || own;
  return { module: module.name, location, frame: (source && codeFrame(source, location)) || undefined };
}

/** The innermost frame that lies in one of the modules. */
function locate({ causes }: Diagnostic, modules: readonly Module[]): ReturnType<typeof place> | undefined {
  const units = new Map(
    modules.map((module) => [fold(`ВнешняяОбработка.${module.registration}.МодульОбъекта`), module]),
  );
  for (const frame of causes.toReversed().flatMap(({ frames }) => frames)) {
    const module = units.get(fold(frame.unit));
    if (module) return place(module, frame);
  }
  return undefined;
}

/** An error that says `what` happened, at which line of which module, and in the platform's words why. */
export function diagnosed(
  code: ErrorCode,
  phase: Phase,
  what: string,
  diagnostic: Diagnostic,
  { modules, module }: { modules: readonly Module[]; module: string | undefined },
): RootswapError {
  const found = locate(diagnostic, modules);
  const at = found ? ` at ${found.location.file}:${found.location.line}:${found.location.column}` : '';
  const why = [...new Set(diagnostic.causes.map(({ message }) => message).filter(Boolean))].join(': ');
  return new RootswapError(
    code,
    phase,
    clip(`${what}${at}: ${why || '1C gave no reason'}`),
    found ?? { module },
  );
}
