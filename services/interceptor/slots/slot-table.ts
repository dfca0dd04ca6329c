/**
 * One interceptor's view of who waits for a slot and who has one. It does no I/O and reads no clock.
 *
 * A request first claims a slot in a pod, and its interceptor publishes the claim. It is sent only if the pod still has
 * room once every other interceptor has confirmed reading that claim. Of any requests in one pod, the last to be published
 * has therefore counted all the others, so the limit holds whatever the clocks say. Clocks only decide whose turn it is.
 *
 * While there is a queue, a request that ends hands its slot to the next, which saves that round trip. Its own claim stays
 * until the next one's has been published, so that the slot never looks free.
 */
import { MultiMap } from "../../../shared/runtime/multimap.ts";
import type { TicketMessage } from "./slot-stream.ts";

/** How long a free slot is left for another interceptor's earlier request. That one may be unable to reach the pod. */
export const TURN_MS = 200;
/** How long an interceptor that has let its turn pass is then skipped. */
export const SKIP_MS = 2000;

/** A request of this interceptor that needs a slot. */
export interface Applicant {
  /** Requests that can go to the same pods share a queue. */
  readonly queue: string;
  /** A Unix time in milliseconds. */
  readonly arrivedAt: number;
  /** Applicants with the same value have the same `pods`. */
  readonly backend: unknown;
  /** The slots of each pod. */
  limit(): number;
  /** The pods that could take the request now, by names that are unique in the cluster. */
  pods(): readonly string[];
  /** The slot stays taken until the ticket is released. */
  onSlot(pod: string): void;
}

export interface Ticket {
  readonly id: number;
  /** The id of the interceptor's process. */
  readonly holder: string;
  readonly queue: string;
  readonly arrivedAt: number;
  /** Undefined while the request waits. */
  pod?: string | undefined;
  /** Set on this interceptor's tickets, until they have their slot. */
  applicant?: Applicant | undefined;
  /** Since when a slot has been left for another interceptor's ticket. */
  turnSince?: number | undefined;
  /** Until when its interceptor is skipped, because it has let that turn pass. */
  skippedUntil?: number;
  /** When a slot was last handed to it. */
  offeredAt?: number;
  released?: boolean;
}

interface Claim {
  /** The time of its round. */
  readonly at: number;
  /** How many of the pod's other claims have ended since. Each may have been handed to a request that is not known yet. */
  ended: number;
}

export interface Round {
  readonly now: number;
  /** Every other interceptor has read what this one published up to this time. Undefined stops all claims. */
  readonly confirmedUpTo: number | undefined;
}

export class SlotTable {
  readonly #self: string;
  readonly #random: () => number;
  readonly #tickets = new Map<string, Map<number, Ticket>>();
  /** The tickets without a pod, in order of arrival. */
  readonly #queues = new Map<string, Ticket[]>();
  readonly #claims = new MultiMap<string, Ticket>();
  /** This interceptor's claims that await confirmation. */
  readonly #unconfirmed = new Map<Ticket, Claim>();
  /** Its tickets whose requests have ended since the last round. */
  #finished: Ticket[] = [];
  /** Those whose slot it has handed to another interceptor, with the time of that round. */
  readonly #handedOver = new Map<Ticket, number>();
  /** The slots that others have handed on since the last round. */
  #offers: { ticket: Ticket; from: Ticket }[] = [];
  readonly #changedQueues = new Set<string>();
  readonly #unpublished = new Set<Ticket>();
  #lastId = 0;
  #applicants = 0;

  constructor(self: string, random: () => number = Math.random) {
    this.#self = self;
    this.#random = random;
  }

  /** Whether a request of this interceptor is without a slot. */
  get hasApplicants(): boolean {
    return this.#applicants > 0;
  }

  /** Whether this interceptor has any ticket. */
  get busy(): boolean {
    return Boolean(this.#tickets.get(this.#self)?.size);
  }

  request(applicant: Applicant): Ticket {
    const { queue, arrivedAt } = applicant;
    const ticket = { id: ++this.#lastId, holder: this.#self, queue, arrivedAt, applicant };
    this.#applicants++;
    this.#add(ticket);
    this.#unpublished.add(ticket);
    return ticket;
  }

  /** Gives up a slot, or the place in the queue. */
  release(ticket: Ticket): void {
    if (ticket.released) return;
    ticket.released = true;
    if (ticket.applicant === undefined) return void this.#finished.push(ticket);
    this.#applicants--;
    ticket.applicant = undefined;
    this.#unconfirmed.delete(ticket);
    this.#end(ticket);
  }

  /** Whether a further request would find a free slot, and so would not wait behind others. */
  hasRoom(applicant: Applicant): boolean {
    return this.#room(applicant).slots > (this.#queues.get(applicant.queue)?.length ?? 0);
  }

  /** Takes a change that another interceptor has published. */
  apply(holder: string, message: TicketMessage): void {
    const known = this.#tickets.get(holder)?.get(message.id);
    if (message.type === "done") return known && this.#end(known);
    if (message.type === "handover") {
      const ticket = this.#tickets.get(message.to)?.get(message.ticket);
      if (ticket !== undefined && known?.pod !== undefined) this.#offers.push({ ticket, from: known });
      return;
    }
    if (known !== undefined) this.#delete(known);
    const { id, queue, arrivedAt, pod } = message;
    this.#add({ id, holder, queue, arrivedAt, pod });
  }

  /** Frees all that another interceptor had. */
  forget(holder: string): void {
    for (const ticket of this.#tickets.get(holder)?.values() ?? []) this.#end(ticket);
    this.#tickets.delete(holder);
  }

  /** All of this interceptor's tickets, for a new reader. */
  snapshot(): TicketMessage[] {
    return Array.from(this.#tickets.get(this.#self)?.values() ?? [], (ticket) => this.#describe(ticket));
  }

  /** Has the next round look at a queue, or at all of them, although no ticket has changed. */
  invalidate(queue?: string): void {
    for (const name of queue === undefined ? this.#queues.keys() : [queue]) this.#changedQueues.add(name);
  }

  /**
   * Hands out the slots that are confirmed, and claims those that are this interceptor's turn. The changes must be published
   * before anything that was read is confirmed. If `ask` is set, the others must be asked to confirm `now`.
   */
  advance(round: Round): { changes: TicketMessage[]; ask: boolean } {
    const { now, confirmedUpTo } = round;
    const handovers = this.#passSlotsOn(round);
    this.#settleClaims(round);
    const before = this.#unconfirmed.size;
    if (confirmedUpTo !== undefined) {
      for (const queue of Array.from(this.#changedQueues)) this.#claimSlots(queue, now);
      this.#changedQueues.clear();
    }
    const claimed = this.#unconfirmed.size > before;
    // An interceptor that is alone has nobody to wait for.
    if (claimed && confirmedUpTo === Infinity) this.#settleClaims(round);
    // Claims go first, so that a slot which has changed hands never looks free.
    const changes = Array.from(this.#unpublished, (ticket) => this.#describe(ticket)).sort(
      (a, b) => Number(a.type === "done") - Number(b.type === "done"),
    );
    this.#unpublished.clear();
    return { changes: [...changes, ...handovers], ask: claimed || handovers.length > 0 };
  }

  #passSlotsOn({ now, confirmedUpTo }: Round): TicketMessage[] {
    const [offers, finished] = [this.#offers, this.#finished];
    [this.#offers, this.#finished] = [[], []];
    for (const [ticket, at] of this.#handedOver) {
      if (at > (confirmedUpTo ?? -Infinity)) break;
      this.#handedOver.delete(ticket);
      this.#end(ticket);
    }
    for (const { ticket, from } of offers) {
      if (ticket.holder !== this.#self) ticket.offeredAt = now;
      else if (confirmedUpTo !== undefined) this.#takeOver(ticket, from);
    }

    const handovers: TicketMessage[] = [];
    for (const ticket of finished) {
      const next = confirmedUpTo === undefined ? undefined : this.#nextInLine(ticket.queue, now);
      if (next === undefined || next.holder === this.#self) {
        if (next !== undefined) this.#takeOver(next, ticket);
        this.#end(ticket);
        continue;
      }
      next.offeredAt = now;
      this.#handedOver.set(ticket, now);
      handovers.push({ type: "handover", id: ticket.id, to: next.holder, ticket: next.id });
    }
    return handovers;
  }

  #nextInLine(queue: string, now: number): Ticket | undefined {
    const skipped = new Set<string>();
    return this.#queues.get(queue)?.find(({ holder, skippedUntil = 0, offeredAt = -Infinity }) => {
      if (now < skippedUntil) skipped.add(holder);
      return !skipped.has(holder) && now - offeredAt >= TURN_MS;
    });
  }

  /** Does nothing if the old claim has ended, or if the pod has too many, as after the limit was lowered. */
  #takeOver(ticket: Ticket, from: Ticket): void {
    const [{ applicant }, pod] = [ticket, from.pod!];
    const claims = this.#claims.get(pod);
    if (applicant === undefined || ticket.pod !== undefined || !claims.has(from)) return;
    if (claims.size > applicant.limit() || !applicant.pods().includes(pod)) return;
    this.#move(ticket, pod);
    this.#grant(ticket);
  }

  /**
   * When two claims for a pod's last slot cross, the later request withdraws at once. Its interceptor publishes that before it
   * confirms the earlier claim, which therefore goes through.
   */
  #settleClaims({ confirmedUpTo = -Infinity }: Round): void {
    for (const ticket of this.#unconfirmed.keys()) if (this.#comesTooLate(ticket)) this.#withdraw(ticket);
    for (const [ticket, { at, ended }] of this.#unconfirmed) {
      if (at > confirmedUpTo) return;
      const [applicant, pod] = [ticket.applicant!, ticket.pod!];
      const fits = this.#claims.get(pod).size + ended <= applicant.limit() && applicant.pods().includes(pod);
      if (fits) this.#grant(ticket);
      else this.#withdraw(ticket);
    }
  }

  #grant(ticket: Ticket): void {
    const applicant = ticket.applicant!;
    this.#unconfirmed.delete(ticket);
    this.#applicants--;
    ticket.applicant = undefined;
    applicant.onSlot(ticket.pod!);
  }

  #comesTooLate(ticket: Ticket): boolean {
    const [claims, limit] = [this.#claims.get(ticket.pod!), ticket.applicant!.limit()];
    return (
      claims.size > limit && Array.from(claims).filter((other) => compare(other, ticket) < 0).length >= limit
    );
  }

  #withdraw(ticket: Ticket): void {
    this.#unconfirmed.delete(ticket);
    this.#move(ticket, undefined);
  }

  #claimSlots(queue: string, now: number): void {
    const ahead: Ticket[] = [];
    const skipped = new Set<string>();
    const withoutPods = new Set<unknown>();
    const waiting = [...(this.#queues.get(queue) ?? [])];
    // The number of free slots that are left for other interceptors' earlier requests.
    let place = 0;
    for (const ticket of waiting) {
      const { applicant } = ticket;
      if (applicant === undefined) ahead.push(ticket);
      if (applicant === undefined || withoutPods.has(applicant.backend)) continue;
      const { slots, pods, usable } = this.#room(applicant);
      // A request whose own Service has no pod must not hold up those of the App's other Services.
      if (!usable) {
        withoutPods.add(applicant.backend);
        continue;
      }
      for (const earlier of ahead.splice(0)) {
        if (skipped.has(earlier.holder)) continue;
        timeTurn(earlier, place < slots, now);
        if (now < (earlier.skippedUntil ?? 0)) skipped.add(earlier.holder);
        else place++;
      }
      if (place >= slots) return;
      this.#unconfirmed.set(ticket, { at: now, ended: 0 });
      this.#move(ticket, this.#choose(pods, waiting.length > 1 ? place : undefined));
    }
  }

  #room(applicant: Applicant): { slots: number; pods: string[]; usable: boolean } {
    const [limit, all] = [applicant.limit(), applicant.pods()];
    const pods = all.filter((pod) => this.#claims.get(pod).size < limit);
    const slots = pods.reduce((sum, pod) => sum + limit - this.#claims.get(pod).size, 0);
    return { slots, pods, usable: all.length > 0 };
  }

  /**
   * Prefers the least busy pods. Requests that know of each other choose by their place in the queue, and a lone one at
   * random, so that claims seldom cross.
   */
  #choose(pods: string[], place: number | undefined): string {
    const load = (pod: string): number => this.#claims.get(pod).size;
    pods.sort((a, b) => load(a) - load(b) || (a < b ? -1 : 1));
    const idlest = pods.filter((pod) => load(pod) === load(pods[0]!)).length;
    return pods[(place ?? Math.floor(this.#random() * idlest)) % pods.length]!;
  }

  #move(ticket: Ticket, pod: string | undefined): void {
    this.#delete(ticket);
    ticket.pod = pod;
    this.#add(ticket);
    this.#unpublished.add(ticket);
  }

  #end(ticket: Ticket): void {
    this.#delete(ticket);
    if (ticket.holder === this.#self) this.#unpublished.add(ticket);
    if (ticket.pod === undefined) return;
    for (const [other, claim] of this.#unconfirmed) if (other.pod === ticket.pod) claim.ended++;
  }

  #add(ticket: Ticket): void {
    const { holder, id, queue, pod } = ticket;
    this.#tickets.set(holder, (this.#tickets.get(holder) ?? new Map<number, Ticket>()).set(id, ticket));
    this.#changedQueues.add(queue);
    if (pod !== undefined) return this.#claims.add(pod, ticket);
    const waiting = this.#queues.get(queue) ?? [];
    this.#queues.set(queue, waiting);
    waiting.splice(waiting.findLastIndex((other) => compare(other, ticket) < 0) + 1, 0, ticket);
  }

  #delete(ticket: Ticket): void {
    const { holder, id, queue, pod } = ticket;
    if (!this.#tickets.get(holder)?.delete(id)) return;
    this.#changedQueues.add(queue);
    if (pod !== undefined) return this.#claims.delete(pod, ticket);
    const waiting = this.#queues.get(queue)!;
    waiting.splice(waiting.indexOf(ticket), 1);
    if (waiting.length === 0) this.#queues.delete(queue);
  }

  #describe({ id, queue, arrivedAt, pod }: Ticket): TicketMessage {
    const exists = this.#tickets.get(this.#self)?.has(id);
    return exists ? { type: "ticket", id, queue, arrivedAt, pod } : { type: "done", id };
  }
}

function compare(a: Ticket, b: Ticket): number {
  return a.arrivedAt - b.arrivedAt || (a.holder === b.holder ? a.id - b.id : a.holder < b.holder ? -1 : 1);
}

/** Notes for how long a free slot has been left for another interceptor's ticket, and skips that one if it is too long. */
function timeTurn(ticket: Ticket, slotIsLeft: boolean, now: number): void {
  const hasTurn = slotIsLeft && now >= (ticket.skippedUntil ?? 0);
  ticket.turnSince = hasTurn ? (ticket.turnSince ?? now) : undefined;
  if (now - (ticket.turnSince ?? now) < TURN_MS) return;
  ticket.skippedUntil = now + SKIP_MS;
  ticket.turnSince = undefined;
}
