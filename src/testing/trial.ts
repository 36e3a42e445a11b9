import type { CanaryOptions } from '../model/canary.js';
import type { PushRecord, PushResult } from '../model/push.js';
import type { Registry } from '../orchestrator/api/registry.js';
import type { Dice } from './dice.js';
import type { SimulatedFleet } from './fleet.js';
import { bundleOf } from './scripted.js';

type Submit = (words: string, begin: (registry: Registry, key: string) => Promise<PushResult>) => void;

/** No other push of a scenario has this version. */
const version = 90;

/** The canary of one seed: its push, the traffic that it is judged on, and an operator who steers it. */
export class SimulatedTrial {
  readonly #fleet: SimulatedFleet;
  readonly #dice: Dice;
  readonly #tolerate: (error: unknown) => void;
  readonly #broken: boolean;
  #promoted = false;

  constructor(fleet: SimulatedFleet, tolerate: (error: unknown) => void) {
    this.#fleet = fleet;
    this.#dice = fleet.simulation.dice;
    this.#tolerate = tolerate;
    this.#broken = this.#dice.chance(0.25);
  }

  /** Pushes, and most often runs until the candidate has a share, so that the faults strike a trial under way. */
  async begin(submit: Submit): Promise<void> {
    const fleet = this.#fleet;
    const dice = this.#dice;
    if (!fleet.leader?.run!.life.running) return;
    const canary: CanaryOptions = {
      steps: dice.pick([[90], [50, 90], [90, 99]]),
      stepMs: dice.pick([100, 400]),
      timeoutMs: dice.pick([2000, 5000]),
      manual: dice.chance(0.3),
      onTimeout: this.#broken ? 'abort' : dice.pick(['abort', 'commit'] as const),
    };
    const options = { canary, tolerate: dice.pick([0, 1]) };
    const bundle = bundleOf({ version, fails: this.#broken ? 'call' : undefined });
    submit(`pushes ${JSON.stringify(options)}`, (registry, key) => {
      registry.on('push', this.#ended);
      return registry.push(bundle, { ...options, key });
    });
    for (let left = dice.chance(0.8) ? 10 : 0; left > 0 && !this.#share(); left--) await this.#traffic(12);
  }

  async goOn(): Promise<void> {
    const dice = this.#dice;
    await this.#traffic(4);
    if (dice.chance(0.15)) await this.#loseLeader();
    if (dice.chance(0.4)) this.#steer();
    await this.#traffic(4);
    // Enough for a step to pass.
    if (dice.chance(0.3) && this.#share()) await this.#traffic(400);
  }

  /** Operations go on for a while after whatever ended the trial, at times beyond a target's lease. */
  async end(): Promise<void> {
    const fleet = this.#fleet;
    const cutOff = [...fleet.targets, ...fleet.orchestrators].some(({ isolated }) => isolated);
    if (cutOff) await fleet.advance(fleet.simulation.settings.leaseMs);
    await this.#traffic(4);
    if (this.#dice.chance(0.7)) this.#steer(['promote', 'abort']);
    await this.#traffic(4);
  }

  /** On the healed fleet, any operation that still reached the candidate would have no permit. */
  afterwards(): Promise<void> {
    return this.#traffic(4);
  }

  #share(): number | undefined {
    const { leader } = this.#fleet;
    return leader?.run!.life.running ? leader.registry.status().candidate?.canary?.share : undefined;
  }

  async #traffic(calls: number): Promise<void> {
    const dice = this.#dice;
    for (const target of this.#fleet.targets) {
      if (!target.run?.life.running) continue;
      for (let left = calls; left > 0; left--) {
        target.run.serving.call(dice.chance(0.2) ? `user-${dice.between(1, 20)}` : undefined);
      }
      if (dice.chance(0.2)) target.operate(dice.between(1, 300));
    }
    await this.#fleet.advance(dice.between(1, 250));
  }

  /** The leader dies in mid-trial. Whoever leads next must not commit the candidate. */
  async #loseLeader(): Promise<void> {
    const fleet = this.#fleet;
    const { leader, facts, simulation } = fleet;
    const { candidate } = leader?.run!.life.running ? leader.registry.status() : {};
    if (!leader || candidate?.state !== 'trying') return;
    const what = 'was lost during its trial';
    facts.object(candidate.generation, { promise: 'P2', target: leader.name, what, outright: true });
    leader.crash({ silently: this.#dice.chance(0.5) });
    simulation.time.after(simulation.duration(), () => leader.start());
    await this.#traffic(4);
    await fleet.advance(simulation.settings.leaseMs);
    await this.#traffic(4);
  }

  #steer(verbs: readonly ('set' | 'promote' | 'abort')[] = ['set', 'set', 'set', 'promote', 'abort']): void {
    const { leader, simulation } = this.#fleet;
    if (!leader?.run!.life.running) return;
    const verb = this.#dice.pick(verbs);
    const share = this.#dice.pick([0, 0, 50, 99]);
    simulation.note(`an operator says: canary ${verb === 'set' ? `set ${share}` : verb}`);
    this.#promoted ||= verb === 'promote';
    const { canary } = leader.registry;
    (verb === 'set' ? canary.set(share) : canary[verb]()).catch(this.#tolerate);
  }

  readonly #ended = ({ canary, outcome }: PushRecord): void => {
    const { simulation } = this.#fleet;
    if (!canary) return;
    simulation.note(`the trial ends as ${canary.verdict}${canary.cause ? `, for ${canary.cause}` : ''}`);
    if (this.#broken && outcome === 'committed' && !this.#promoted)
      simulation.violated('P2', 'A canary committed code that always throws, unasked.');
    if (!this.#broken && canary.cause === 'errors')
      simulation.violated('bug', 'A canary blamed errors on code that never throws.');
  };
}
