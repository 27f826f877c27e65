/* Shares are counted in physical cores. A core's second hardware thread goes with its first, whose
 * caches it shares, and only to a stage with replicas to spare. */
#include "scheduler/placement.h"

#include <math.h>

#include "engine/alloc.h"

static const double headroom = 1.25;   /* of a pipeline that keeps up, over its load */
static const double least_stage = 0.5; /* the smallest share that earns a stage a core */
static const double rounding = 1e-6;
enum { NODE_MINORITY = 4 }; /* a node with this many times fewer of its cores gets no memory */

const char *const sl_placed_names[] = {[SL_PLACED_NAMED] = "named",
                                       [SL_PLACED_BY_LOAD] = "by_load",
                                       [SL_PLACED_ANYWHERE] = "anywhere"};

typedef struct {
    size_t first, end; /* its stages */
    double load;       /* of the unnamed ones */
    double most;       /* that their replicas can use */
    bool behind;
    double weight, limit; /* for pour */
    double due;
    int cores;
} pipeline;

typedef struct {
    const sl_machine *machine;
    const sl_demand *demands;
    sl_share *shares;
    int *cores; /* as the stages */
    pipeline *pipelines;
    size_t count; /* of those */
    sl_cores shared;
    sl_cores vacant;        /* first threads of the cores that no stage has yet */
    int room[SL_MAX_CORES]; /* how many of those each NUMA node has */
    int capacity;
} placing;

sl_demand sl_demand_guess(const sl_plan *plan, const sl_stage *stage, int replicas) {
    const sl_cores *named = &stage->settings.cores;
    return (sl_demand){plan, sl_cores_count(named) ? named : NULL, replicas, stage->guessed_ns,
                       true};
}

sl_cores sl_shared_workers(const sl_machine *machine, const sl_demand demands[], size_t count) {
    sl_cores unnamed = machine->cores;
    for (size_t i = 0; i < count; i++)
        for (size_t word = 0; demands[i].named && word < SL_COUNT_OF(unnamed.bits); word++)
            unnamed.bits[word] &= ~demands[i].named->bits[word];
    return sl_machine_workers_on(machine, sl_cores_count(&unnamed) ? &unnamed : &machine->cores);
}

/* A core of which a group has named one thread is half as fast, so it is given out only if there
 * is no other. */
static void find_vacant(placing *p) {
    const sl_machine *machine = p->machine;
    sl_cores crowded = sl_machine_crowded(machine, &p->shared);
    for (int pass = 0; pass < 2 && p->capacity == 0; pass++)
        for (int w = 0; w < machine->workers; w++) {
            bool whole = machine->first_thread[w] == w && !sl_cores_has(&crowded, w);
            if (!sl_cores_has(&p->shared, w) || (pass == 0 && !whole)) continue;
            sl_cores_add(&p->vacant, w);
            p->room[machine->node[w]]++;
            p->capacity++;
        }
}

static double load_of(const sl_demand *demand) { return demand->named ? 0 : demand->load; }

static pipeline sum_up(const placing *p, size_t first, size_t stages) {
    pipeline sum = {first, first, .most = p->capacity};
    for (; sum.end < stages && p->demands[sum.end].pipeline == p->demands[first].pipeline;
         sum.end++) {
        const sl_demand *demand = &p->demands[sum.end];
        sum.load += load_of(demand);
        sum.behind |= demand->behind && !demand->named;
    }
    for (const sl_demand *demand = p->demands + first; demand < p->demands + sum.end; demand++)
        if (load_of(demand) > 0)
            sum.most = fmin(sum.most, demand->replicas * sum.load / demand->load);
    if (sum.load <= 0) sum.most = 0;
    return sum;
}

/* Raises what each is due in proportion to its weight and up to its limit; returns what is left. */
static double pour(placing *p, double cores) {
    while (cores > rounding) {
        double weights = 0, level = INFINITY;
        for (const pipeline *each = p->pipelines; each < p->pipelines + p->count; each++) {
            if (each->due >= each->limit - rounding) continue;
            weights += each->weight;
            level = fmin(level, (each->limit - each->due) / each->weight);
        }
        if (weights == 0) break;
        level = fmin(level, cores / weights);
        for (pipeline *each = p->pipelines; each < p->pipelines + p->count; each++)
            if (each->due < each->limit - rounding) each->due += level * each->weight;
        cores -= level * weights;
    }
    return cores;
}

static void divide_among_pipelines(placing *p) {
    for (pipeline *each = p->pipelines; each < p->pipelines + p->count; each++) {
        each->due = 0;
        each->weight = 1;
        each->limit = each->behind ? each->most : fmin(each->most, each->load * headroom);
    }
    double left = pour(p, p->capacity);
    for (pipeline *each = p->pipelines; each < p->pipelines + p->count; each++) {
        each->weight = each->load;
        each->limit = each->most;
    }
    pour(p, left);
}

/* A pipeline that is due less than a core takes turns on the others'. Cores that would have to be
 * split go to nobody, so that all take turns there too. */
static void round_pipelines(placing *p) {
    for (pipeline *each = p->pipelines; each < p->pipelines + p->count; each++)
        if (each->due < 1 - rounding) each->most = 0;
    divide_among_pipelines(p);
    double rounded_up = 0;
    for (const pipeline *each = p->pipelines; each < p->pipelines + p->count; each++)
        rounded_up += ceil(each->due - rounding);
    for (pipeline *each = p->pipelines; each < p->pipelines + p->count; each++)
        each->cores = (int)(rounded_up <= p->capacity ? ceil(each->due - rounding)
                                                      : floor(each->due + rounding));
}

/* Sainte-Laguë's method, by which a slower stage never gets fewer. */
static void divide_among_stages(placing *p, const pipeline *whole) {
    for (int given = 0; given < whole->cores; given++) {
        size_t best = whole->end;
        double best_claim = 0;
        for (size_t i = whole->first; i < whole->end; i++) {
            double claim = load_of(&p->demands[i]) / (2 * p->cores[i] + 1);
            if (claim <= best_claim || p->shares[i].due < least_stage - rounding ||
                p->cores[i] >= p->demands[i].replicas)
                continue;
            best = i;
            best_claim = claim;
        }
        if (best == whole->end) return;
        p->cores[best]++;
    }
}

/* The first NUMA node that has that many cores left, or else the one with the most. */
static int node_for(const placing *p, int wanted) {
    int best = 0;
    for (int node = 0; node < SL_MAX_CORES && p->room[best] < wanted; node++)
        if (p->room[node] > p->room[best]) best = node;
    return best;
}

static void take_cores(placing *p, int wanted, int replicas, sl_cores *out_workers) {
    const sl_machine *machine = p->machine;
    *out_workers = (sl_cores){0};
    for (int left = wanted; left > 0;) {
        int node = node_for(p, left);
        for (int w = 0; left > 0 && w < machine->workers; w++) {
            if (machine->node[w] != node || !sl_cores_has(&p->vacant, w)) continue;
            sl_cores_remove(&p->vacant, w);
            sl_cores_add(out_workers, w);
            p->room[node]--;
            left--;
        }
    }
    for (int w = 0, spare = replicas - wanted; spare > 0 && w < machine->workers; w++) {
        if (sl_cores_has(out_workers, w) || !sl_cores_has(&p->shared, w) ||
            !sl_cores_has(out_workers, machine->first_thread[w]))
            continue;
        sl_cores_add(out_workers, w);
        spare--;
    }
}

static sl_cores nodes_of(const sl_machine *machine, const sl_cores *workers) {
    int counts[SL_MAX_CORES] = {0}, most = 0;
    sl_cores nodes = {0};
    for (int w = 0; w < machine->workers; w++) {
        counts[machine->node[w]] += sl_cores_has(workers, w);
        most = SL_MAX(most, counts[machine->node[w]]);
    }
    for (int w = 0; w < machine->workers; w++)
        if (counts[machine->node[w]] * NODE_MINORITY > most) sl_cores_add(&nodes, machine->node[w]);
    return nodes;
}

static void settle_stage(placing *p, size_t index) {
    const sl_demand *demand = &p->demands[index];
    sl_share *share = &p->shares[index];
    share->allowed = demand->named ? sl_machine_workers_on(p->machine, demand->named) : p->shared;
    share->first = share->allowed;
    share->how = demand->named     ? SL_PLACED_NAMED
                 : p->cores[index] ? SL_PLACED_BY_LOAD
                                   : SL_PLACED_ANYWHERE;
    if (share->how == SL_PLACED_NAMED)
        share->due = SL_MIN(sl_cores_count(demand->named), p->machine->workers);
    if (share->how == SL_PLACED_BY_LOAD)
        take_cores(p, p->cores[index], demand->replicas, &share->first);
    if (share->how != SL_PLACED_ANYWHERE && p->machine->pinned)
        share->nodes = nodes_of(p->machine, &share->first);
}

static void place(placing *p, size_t stages) {
    find_vacant(p);
    for (size_t first = 0; first < stages; first = p->pipelines[p->count++].end)
        p->pipelines[p->count] = sum_up(p, first, stages);
    divide_among_pipelines(p);
    for (const pipeline *each = p->pipelines; each < p->pipelines + p->count; each++)
        for (size_t i = each->first; i < each->end; i++)
            p->shares[i] = (sl_share){
                .due = each->due > 0 ? each->due * load_of(&p->demands[i]) / each->load : 0};
    round_pipelines(p);
    for (size_t i = 0; i < p->count; i++) divide_among_stages(p, &p->pipelines[i]);
    for (size_t i = 0; i < stages; i++) settle_stage(p, i);
}

bool sl_place_stages(const sl_machine *machine, const sl_demand demands[], size_t count,
                     sl_share out_shares[]) {
    placing p = {machine,
                 demands,
                 out_shares,
                 sl_calloc(count, sizeof(int)),
                 sl_calloc(count, sizeof(pipeline)),
                 .shared = sl_shared_workers(machine, demands, count)};
    bool placed = p.cores && p.pipelines;
    if (placed) place(&p, count);
    sl_free(p.cores);
    sl_free(p.pipelines);
    return placed;
}

sl_cores sl_share_cores(const sl_machine *machine, const sl_demand *demand, const sl_share *share) {
    if (!machine->pinned) return demand->named ? *demand->named : machine->cores;
    sl_cores cores = {0};
    for (int w = 0; w < machine->workers; w++)
        if (sl_cores_has(&share->first, w)) sl_cores_add(&cores, machine->order[w]);
    return cores;
}
