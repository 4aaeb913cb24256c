// Drives a run in Python. One request is out at a time, and only the newest settings count.
import { Python, Stopped } from "./python.js";

const PATIENCE = 3000; // ms that a fit may go on after its settings have changed
const FRAME = { network: 33, perceptron: 400 }; // ms between pictures while playing

export class Session {
  python = new Python();
  shown = {}; // { model, data, state, problem }
  playing = false;
  busy = false;
  steps = 0; // asked for, and not yet taken

  constructor(onChange) {
    this.onChange = onChange;
  }

  start(settings) {
    [this.next, this.steps] = [settings, 0];
    if (settings.model !== this.shown.model) this.playing = false;
    this.impatient ??= setInterval(
      () => this.python.progress === null && this.python.stop(),
      PATIENCE,
    );
    this.wake();
  }

  play(on) {
    [this.stale, this.playing] = [this.playing && !on, on];
    this.wake();
  }

  step() {
    [this.playing, this.steps] = [false, this.steps + 1];
    this.wake();
  }

  /** Pause, and call a function of train.py on the state that the page then shows. */
  async ask(name) {
    this.play(false);
    await this.working;
    return this.python.call(`train.${name}`);
  }

  wake() {
    if (!this.busy) this.working = this.work();
    this.onChange();
  }

  async work() {
    this.busy = true;
    for (let reply; (reply = this.request());) {
      try {
        this.shown = { ...this.shown, ...(await reply) };
      } catch (error) {
        if (!(error instanceof Stopped))
          this.shown = { ...this.shown, state: null, problem: error.message };
      }
      if (!this.shown.state || this.shown.state.finished) [this.playing, this.steps] = [false, 0];
      this.onChange();
      await this.frame;
      if (this.playing) await new Promise(requestAnimationFrame); // never outrun the screen
    }
    this.busy = false;
    this.onChange();
  }

  request() {
    const { next, stale, python } = this;
    [this.next, this.stale] = [null, false];
    if (next) {
      this.impatient = void clearInterval(this.impatient);
      const blank = { model: next.model, state: null, problem: null };
      return python.call("train.start", next).then((reply) => ({ ...blank, ...reply }));
    }
    if (!this.shown.state) return null;
    if (this.steps > 0) {
      this.steps--;
      return python.call("train.advance", false);
    }
    if (this.playing) {
      this.frame = new Promise((resolve) => setTimeout(resolve, FRAME[this.shown.model]));
      return python.call("train.advance", true);
    }
    return stale ? python.call("train.look") : null;
  }
}
