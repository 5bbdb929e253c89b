/* Prints the address of each function, two arguments and what the processor makes of them, and then waits. */
#include <stdint.h>
#include <stdio.h>

#define FUNCTION(name) __attribute__((noinline)) static uint64_t name(uint64_t a, uint64_t b)

struct node {
    struct node *next;
    uint32_t count;
    int8_t bias;
};
static struct node third = {0, 4000000000u, -3}, second = {&third, 7, 100}, first = {&second, 1, -128};
struct node *volatile head = &first;
uint64_t highest = 5;

FUNCTION(mix) { return (a + b) * 10 - (a & b) + (a | 255) + (~a ^ -b); }
FUNCTION(narrow) { return (uint32_t)(a - b) + (int64_t)(int32_t)a + (uint8_t)(b >> 8) + (int64_t)(int16_t)b; }
FUNCTION(shifts) { return (a << (b & 63)) + (a >> 7) + (uint64_t)((int64_t)a >> (b & 31)) + ((uint32_t)a << 3); }
FUNCTION(unsigned_order) { return a < b ? b : a > b ? a - 1 : 0; }
FUNCTION(signed_order) { return (int64_t)a <= (int64_t)b ? (int32_t)a >= (int32_t)b : 7; }
FUNCTION(hundredth) { return (uint64_t)((int64_t)a / 100) + b; }

FUNCTION(sum_of_list) {
    for (struct node *node = head; node; node = node->next) a += node->count + (uint64_t)node->bias * b;
    return a;
}

FUNCTION(exchange) {
    uint64_t old = __sync_val_compare_and_swap(&highest, a & 5, b), now = highest;
    highest = 5;
    return old + now;
}

uint64_t (*volatile functions[])(uint64_t, uint64_t);
FUNCTION(through_table) { return functions[a & 1](b, a) + 1; }

uint64_t (*volatile functions[])(uint64_t, uint64_t) = {
    mix, narrow, shifts, unsigned_order, signed_order, hundredth, sum_of_list, exchange, through_table, 0,
};

int main(void) {
    const uint64_t values[] = {0, 1, 5, 300, INT32_MAX, 1ull << 31, UINT32_MAX, INT64_MAX, 1ull << 63, UINT64_MAX};
    for (int f = 0; functions[f]; f++)
        for (int i = 0; i < 100; i++) {
            uint64_t a = values[i / 10], b = values[i % 10];
            printf("%lu %lu %lu %lu\n", (uint64_t)functions[f], a, b, functions[f](a, b));
        }
    puts("ready");
    fflush(stdout);
    return getchar();
}
